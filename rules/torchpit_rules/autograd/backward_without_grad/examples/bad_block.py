import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
with torch.no_grad():
    prediction = model(x)
nn.functional.mse_loss(prediction, y).backward()
