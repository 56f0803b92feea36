import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)


def scaled(factor):
    return lambda gradient: gradient * factor


output = model(x)
output.register_hook(scaled(2))
output.sum().backward()
