import torch
import torch.nn.functional as F
from torch import nn

digits = torch.arange(10)
model = nn.Sequential(nn.Linear(6, 8), nn.LogSoftmax(dim=1))
F.nll_loss(model(torch.randn(10, 6)), digits).backward()
