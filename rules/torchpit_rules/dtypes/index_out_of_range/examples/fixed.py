import torch
from torch import nn

table = nn.Embedding(7, 4)
ids = torch.tensor([[1, 6, 3]])
print(table(ids).shape)
