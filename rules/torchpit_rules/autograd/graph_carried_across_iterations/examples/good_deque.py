from collections import deque

import torch
from torch import nn

net, latest = nn.Linear(3, 1), deque(maxlen=1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(4):
    latest.append(net(torch.randn(2, 3)).pow(2).mean())
    optimizer.zero_grad()
    torch.stack(list(latest)).sum().backward()
    optimizer.step()
