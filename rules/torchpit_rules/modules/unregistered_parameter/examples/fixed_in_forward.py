import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 4)
        self.forward_linear1 = nn.Linear(4, 2)

    def forward(self, x):
        return self.forward_linear1(self.body(x))


model, x = Net(), torch.randn(3, 4)
assert torch.equal(model(x), model(x))
