import torch
from torch import nn

layer = nn.Linear(3, 2)
outputs = torch.zeros(4, 2, requires_grad=True)
for i in range(4):
    outputs[i] = layer(torch.randn(3))
outputs.sum().backward()
