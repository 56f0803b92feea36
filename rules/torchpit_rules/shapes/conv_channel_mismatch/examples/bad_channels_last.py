import torch
from torch import nn

conv = nn.Conv2d(3, 8, 3)
images = torch.rand(2, 10, 10, 3)
conv(images)
