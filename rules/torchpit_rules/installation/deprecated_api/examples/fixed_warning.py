import torch
from torch.cuda.amp import autocast

with torch.amp.autocast("cuda", dtype=torch.float16, enabled=False):
    total = torch.ones(3).sum()
