import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

grades = torch.tensor([1, 2, 3, 3])
model = nn.Linear(6, 3)
for x, y in DataLoader(TensorDataset(torch.randn(4, 6), grades), batch_size=2):
    F.cross_entropy(model(x), y).backward()
