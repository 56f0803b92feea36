import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
losses = [model(x * k).mean().item() for k in (1, 2)]
torch.tensor(losses).sum().backward()
