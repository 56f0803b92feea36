import torch
from torch import nn

model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm2d(4))
model(torch.randn(5, 3))
