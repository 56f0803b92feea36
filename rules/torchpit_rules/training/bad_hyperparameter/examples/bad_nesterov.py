import torch
from torch import nn

optimizer = torch.optim.SGD(nn.Linear(4, 1).parameters(), nesterov=True)
