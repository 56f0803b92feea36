import torch
from torch import nn

single = nn.Conv2d(3, 4, 3)(torch.randn(3, 6, 6))
nn.BatchNorm1d(4)(single.flatten(1).unsqueeze(0))
