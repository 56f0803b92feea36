import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")
scaler.scale(model(torch.randn(8, 4)).mean()).backward()
scaler.step(optimizer)
scaler.update()
assert model.bias.abs() < 1
