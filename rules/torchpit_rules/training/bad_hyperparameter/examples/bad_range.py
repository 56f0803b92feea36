import torch
from torch import nn

optimizer = torch.optim.Adam(nn.Linear(4, 1).parameters(), betas=(0.9, 1.0))
