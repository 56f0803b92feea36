import torch
from torch import nn

model = nn.Sequential(
    nn.Conv2d(1, 4, 3),
    nn.Linear(4 * 6 * 6, 10),
)
model(torch.randn(2, 1, 8, 8))
