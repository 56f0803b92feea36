import torch
from torch import nn

tiny = torch.randn(2, 4, 1, 1)
padded = nn.Conv2d(4, 4, 3, padding=1)(tiny)
nn.MaxPool2d(2, ceil_mode=True)(padded)
