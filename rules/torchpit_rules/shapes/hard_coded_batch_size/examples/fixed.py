import torch
from torch.utils.data import DataLoader, TensorDataset

batch_size = 4
for (x,) in DataLoader(TensorDataset(torch.randn(10, 3, 3)), batch_size=batch_size):
    rows = x.view(x.size(0), -1)
