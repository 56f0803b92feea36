import torch
from torch import nn

q, k = nn.Linear(4, 8)(torch.randn(3, 4)).chunk(2, dim=-1)
q *= 0.5
(q @ k.T).sum().backward()
