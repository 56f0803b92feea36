import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.blocks = [self.first, self.second]
        self.activations = [nn.ReLU(), nn.Tanh()]

    def forward(self, x):
        for block, activation in zip(self.blocks, self.activations):
            x = activation(block(x))
        return nn.Softmax(dim=1)(x)


model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
print(model(torch.randn(3, 4)))
