import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
x.requires_grad_()
model.requires_grad = False
model(x).sum().backward()
assert model.weight.grad is None
