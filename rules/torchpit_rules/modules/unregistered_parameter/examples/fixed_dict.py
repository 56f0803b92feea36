import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleDict()
        for task in ("age", "mood"):
            self.heads[task] = nn.Linear(4, 2)

    def forward(self, x):
        return self.heads["age"](x), self.heads["mood"](x)


model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
print(model(torch.randn(3, 4)))
