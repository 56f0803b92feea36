import torch
from torch.cuda.amp import autocast

with autocast(enabled=False):
    total = torch.ones(3).sum()
