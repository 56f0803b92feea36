import torch
from torch import nn

blocks = [nn.Linear(4, 4), nn.Linear(4, 1)]
compiled = [torch.compile(block, backend="eager") for block in blocks]
