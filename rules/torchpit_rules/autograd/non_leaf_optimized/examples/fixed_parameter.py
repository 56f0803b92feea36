import torch
from torch import nn

shift = nn.Parameter(torch.zeros(3).double())
optimizer = torch.optim.SGD([shift], lr=0.1)
