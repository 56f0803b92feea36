import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 2)) * 0.01

    def forward(self, x):
        return x @ self.weight


model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
print(model(torch.randn(3, 4)))
