import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)

    def forward(self, x):
        if self.training:
            x = F.dropout(x, 0.5)
        return self.fc(F.dropout(x, 0.1, self.training))


print(Net()(torch.randn(3, 4)))
