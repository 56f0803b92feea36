import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters())
for step in range(4):
    optimizer.param_groups[0]["lr"] = 0.1 * max(0.0, 1 - step / 2) ** 0.9
    optimizer.zero_grad()
    model(torch.randn(8, 4)).mean().backward()
    optimizer.step()
