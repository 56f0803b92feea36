import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = []
        for index in range(2):
            block = nn.Linear(4, 4)
            self.add_module(f"block{index}", block)
            self.blocks.append(block)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
print(model(torch.randn(3, 4)))
