import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(*[nn.Linear(4, 4), nn.ReLU()])

    def forward(self, x):
        return self.blocks(x)


print(Net()(torch.randn(3, 4)))
