import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
before = model.bias.item()
for x in torch.randn(24, 4).split(8):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
assert abs(model.bias.item() - before) <= 0.3
