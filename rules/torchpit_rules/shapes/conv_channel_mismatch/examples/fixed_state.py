import torch
from torch import nn

gru = nn.GRU(4, 6, batch_first=True)
gru(torch.randn(2, 5, 4), torch.zeros(1, 2, 6))
