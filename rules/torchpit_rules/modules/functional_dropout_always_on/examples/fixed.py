import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)

    def forward(self, x):
        return self.fc(F.dropout(x, 0.5, training=self.training))


model, x = Net().eval(), torch.randn(30, 4)
with torch.no_grad():
    assert torch.equal(model(x), model(x))
