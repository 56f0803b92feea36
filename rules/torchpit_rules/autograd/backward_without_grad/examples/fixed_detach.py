import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
with torch.no_grad():
    target = model(x + 1)
nn.functional.mse_loss(model(x), target).backward()
