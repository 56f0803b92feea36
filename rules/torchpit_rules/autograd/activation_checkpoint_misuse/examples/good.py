import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

first, last = nn.Linear(4, 4), nn.Linear(4, 1)
hidden = first(torch.randn(8, 4))
checkpoint(last, hidden, use_reentrant=True).sum().backward()
