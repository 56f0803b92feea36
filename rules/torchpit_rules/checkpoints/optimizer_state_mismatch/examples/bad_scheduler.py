import torch
from torch import nn

optimizer = torch.optim.SGD(nn.Linear(4, 2).parameters(), lr=0.1)
torch.optim.lr_scheduler.StepLR(optimizer, 10, last_epoch=3)
