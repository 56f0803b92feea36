import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)

    def forward(self, x):
        if hasattr(self, "scale"):
            x = x * self.scale
        return self.fc(x) + self.offset


model = Net()
model.offset = 1.0
print(model(torch.randn(3, 4)))
