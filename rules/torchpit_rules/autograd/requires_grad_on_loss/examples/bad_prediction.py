import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
picked = model(x).argmax(1).float().requires_grad_()
loss = nn.functional.mse_loss(picked, y[:, 0])
loss.backward()
optimizer.step()
assert model.weight.grad is not None
