import torch
from torch import nn

net = nn.Linear(2, 2)
groups = [{"params": net.parameters()}, {"params": [net.bias], "lr": 0.5}]
optimizer = torch.optim.SGD(groups, lr=0.1)
