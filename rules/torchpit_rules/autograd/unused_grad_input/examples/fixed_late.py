import torch
from torch import nn

model = nn.Linear(4, 1)
points = torch.rand(3, 4)
points.requires_grad_()
energy = model(points).sum()
(force,) = torch.autograd.grad(energy, points)
