import torch
from torch import nn

model = nn.Linear(4, 1)
for rate in (0.1, 0.01):
    optimizer = torch.optim.Adam(model.parameters(), lr=rate)
    for x in torch.randn(24, 4).split(8):
        optimizer.zero_grad()
        model(x).mean().backward()
        optimizer.step()

for rate in (0.1, 0.01):
    plain = torch.optim.SGD(model.parameters(), lr=rate)
    plain.zero_grad()
    model(torch.randn(8, 4)).mean().backward()
    plain.step()
