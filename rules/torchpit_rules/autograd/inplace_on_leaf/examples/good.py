import torch
from torch import nn

layer = nn.Linear(3, 2)
nn.init.zeros_(layer.bias)
layer.weight.data.clamp_(-1, 1)
layer(torch.randn(3)).sum().backward()
with torch.no_grad():
    layer.weight -= 0.1 * layer.weight.grad
