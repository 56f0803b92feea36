# not run: it needs a GPU
import torch
from torch import nn

model = nn.Linear(4, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x = torch.randn(8, 4).cuda()
for _ in range(3):
    optimizer.zero_grad()
    model(x).mean().backward()
    optimizer.step()
