import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
labels = torch.ones(8)
nn.functional.mse_loss(model(x).softmax(1)[:, 1], labels).backward()
