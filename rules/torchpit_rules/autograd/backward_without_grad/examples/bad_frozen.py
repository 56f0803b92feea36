import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.body(x))


net = Net()
for weight in net.parameters():
    weight.requires_grad = False
net(torch.randn(8, 4)).sum().backward()
