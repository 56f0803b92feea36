import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(24, 4).split(8):
    loss = model(x).mean()
    loss.backward()
    if not loss.isfinite():
        optimizer.zero_grad()
    optimizer.step()
    optimizer.zero_grad()
