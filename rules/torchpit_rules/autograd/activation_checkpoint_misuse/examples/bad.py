import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

first, last = nn.Linear(4, 4), nn.Linear(4, 1)
last(checkpoint(first, torch.randn(8, 4), use_reentrant=True)).sum().backward()
assert first.weight.grad is not None
