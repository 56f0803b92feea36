import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.second = nn.Linear(4, 4)

    def forward(self, x):
        return self.second(self.first(x))


model = Net()
model(torch.randn(3, 4)).sum().backward()
assert all(weight.grad is not None for weight in model.parameters())
