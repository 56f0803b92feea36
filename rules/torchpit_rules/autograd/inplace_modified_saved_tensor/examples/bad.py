import torch
from torch import nn

layer = nn.Linear(8, 8)
x = torch.randn(4, 8)
out = torch.relu(layer(x))
out += x
out.sum().backward()
