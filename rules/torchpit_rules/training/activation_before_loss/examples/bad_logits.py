import torch
import torch.nn.functional as F
from torch import nn

model = nn.Linear(3, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
for _ in range(20):
    optimizer.zero_grad()
    loss = F.nll_loss(model(torch.eye(3)), torch.arange(3))
    loss.backward()
    optimizer.step()
assert loss >= 0
