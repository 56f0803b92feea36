import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        self.width = 4
        nn.Module.__init__(self)
        self.fc = nn.Linear(self.width, 2)

    def forward(self, x):
        return self.fc(x)


print(Net()(torch.randn(3, 4)))
