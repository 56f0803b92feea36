import torch
from torch import nn

criterion = nn.CrossEntropyLoss
loss = criterion(torch.randn(4, 3), torch.tensor([0, 1, 2, 0]))
