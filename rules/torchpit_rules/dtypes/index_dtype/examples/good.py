import torch
from torch import nn

table = nn.Embedding(10, 3)
flat = torch.arange(12)

print(table(flat // 4).shape)
print(table(flat.int() % 10).shape)
print(flat[flat > 3])
