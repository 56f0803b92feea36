import torch
from torch import nn

ids = torch.zeros(2, 4, dtype=torch.long)
ids[0, :3] = torch.tensor([5, 1, 7])
print(nn.Embedding(10, 3)(ids).shape)
