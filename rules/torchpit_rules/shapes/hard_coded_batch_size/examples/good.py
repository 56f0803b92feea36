import torch
from torch.utils.data import DataLoader, TensorDataset

batch_size = 4
data = TensorDataset(torch.randn(10, 3, 3))
for (x,) in DataLoader(data, batch_size=batch_size, drop_last=True):
    rows = x.view(batch_size, -1)
for (x,) in DataLoader(data, batch_size=batch_size):
    if len(x) == batch_size:
        rows = x.view(batch_size, -1)
