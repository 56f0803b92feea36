import torch
import torch.nn.functional as F
from torch import nn

model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for sequence in torch.randn(3, 5, 4):
    loss, outputs = 0, []
    for x in sequence:
        outputs.append(model(x))
        loss += F.mse_loss(outputs[-1], x)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
