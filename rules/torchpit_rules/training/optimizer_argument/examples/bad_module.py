import torch
from torch import nn

optimizer = torch.optim.SGD(nn.Sequential(nn.Linear(2, 2)), lr=0.1)
