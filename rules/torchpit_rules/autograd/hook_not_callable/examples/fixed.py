import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
gradients = []


def keep(gradient=None):
    gradients.append(gradient)


output = model(x)
output.register_hook(keep)
output.sum().backward()
