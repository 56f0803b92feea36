import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
errors = (model(x) - y).pow(2)
errors.backward(torch.ones_like(errors))
model(x[:1])[:, :1].backward()
