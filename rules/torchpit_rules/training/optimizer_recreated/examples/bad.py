import torch
from torch import nn

model = nn.Linear(4, 1)
for x in torch.randn(24, 4).split(8):
    optimizer = torch.optim.Adam(model.parameters())
    optimizer.zero_grad()
    model(x).mean().backward()
    optimizer.step()
assert optimizer.state[model.bias]["step"] == 3
