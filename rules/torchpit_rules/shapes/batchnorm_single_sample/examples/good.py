import torch
from torch import nn

nn.BatchNorm2d(3)(torch.randn(1, 3, 4, 4))
nn.BatchNorm1d(3).eval()(torch.randn(1, 3))
