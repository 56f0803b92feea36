import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loss = torch.tensor((model(x) - y).abs().mean().item(), requires_grad=True)
loss.backward()
optimizer.step()
assert model.weight.grad is not None
