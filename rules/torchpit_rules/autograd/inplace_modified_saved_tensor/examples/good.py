import torch
from torch import nn

conv, norm = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)
x = torch.randn(3, 2, 4, 4)

# Batch norm saves its input, so its output is free to change.
out = norm(conv(x))
out += x
out = out.relu_()
loss = out.mean()
loss += conv.weight.abs().sum()
loss /= 2
loss.backward()
