import torch
from torch import nn

model = nn.Sequential(nn.Conv2d(1, 4, 5), nn.MaxPool2d(2), nn.Conv2d(4, 4, 3))
model(torch.randn(2, 1, 8, 8))
