import torch
from torch import nn

features = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(2), nn.Flatten())
head = nn.Linear(4 * 2 * 2, 5)
small = head(features(torch.randn(2, 3, 8, 8)))
large = head(features(torch.randn(2, 3, 12, 12)))
tokens = head(torch.randn(2, 7, 16))
