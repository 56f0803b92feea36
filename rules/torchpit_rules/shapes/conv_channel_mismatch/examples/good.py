import torch
from torch import nn

conv = nn.Conv2d(4, 8, 3, groups=2)
batch = conv(torch.randn(2, 4, 6, 6))
single = conv(torch.randn(4, 6, 6))
nn.BatchNorm2d(8)(batch)
