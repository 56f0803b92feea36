import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model = nn.Linear(4, 2)
before = model.bias.tolist()
for x in torch.randn(24, 4).split(8):
    optimizer.zero_grad()
    model(x).mean().backward()
    optimizer.step()
assert model.bias.tolist() != before
