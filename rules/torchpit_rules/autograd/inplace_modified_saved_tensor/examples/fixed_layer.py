import torch
from torch import nn

model = nn.Sequential(
    nn.Linear(8, 8),
    nn.Sigmoid(),
    nn.Dropout(0.5),
)
model(torch.randn(4, 8)).sum().backward()
