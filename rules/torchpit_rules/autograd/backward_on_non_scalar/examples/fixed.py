import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
loss = (model(x) - y).pow(2).sum(dim=1).mean()
loss.backward()
print(loss.item())
