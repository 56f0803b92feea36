import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
seen = {}


def recorder(name):
    def hook(module, inputs, output):
        seen[name] = output
    return hook


model.register_forward_hook(recorder("head"))
model(x)
