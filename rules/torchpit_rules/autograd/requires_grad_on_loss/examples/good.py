import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
# A backward pass in two stages.
features = model(x)
boundary = features.detach().requires_grad_()
boundary.pow(2).mean().backward()
features.backward(boundary.grad)
optimizer.step()

scale = torch.tensor(2.0, requires_grad=True)
(scale**2).backward()
