import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1)
for _ in range(3):
    scheduler.step()
    for x in torch.randn(24, 4).split(8):
        optimizer.zero_grad()
        model(x).mean().backward()
        optimizer.step()
