import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

gru = nn.GRU(3, 5, batch_first=True)
for (x,) in DataLoader(TensorDataset(torch.randn(10, 6, 3)), batch_size=4):
    state = torch.zeros(1, x.size(0), 5)
    gru(x, state)
