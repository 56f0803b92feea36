import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for i, x in enumerate(torch.randn(64, 4).split(8)):
    model(x).mean().backward()
    if i % 2 == 1:
        optimizer.step()
        model.zero_grad()

for x in torch.randn(24, 4).split(8):
    model(x).mean().backward()
    optimizer.step()
    for weight in model.parameters():
        weight.grad = None
