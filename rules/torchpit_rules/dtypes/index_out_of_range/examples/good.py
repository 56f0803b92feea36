import torch
from torch import nn

table = nn.Embedding(6, 4)
positions = torch.arange(10)

print(table(positions[:6]).shape)
print(table(positions.clamp(max=5)).shape)
print(positions[-10])
