import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
prediction = model(x)
nn.functional.mse_loss(prediction, y).backward()
