import torch
from torch import nn

model = nn.Linear(4, 1)
points = torch.rand(3, 4)
energy = model(points).sum()
points.requires_grad_()
(force,) = torch.autograd.grad(energy, points)
