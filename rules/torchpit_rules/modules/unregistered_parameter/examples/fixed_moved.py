# not run: only a GPU makes `to` return a copy
import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(2).to(device))
        self.fc = nn.Linear(4, 2)

    def forward(self, x):
        return self.fc(x) * self.gain


model = Net().to(device)
assert len(list(model.parameters())) == 3
