import torch
from torch import nn

cell = nn.Linear(3, 3)
states = torch.ones(4, 3)
for t in range(3):
    states[t + 1] = cell(states[t])
states.sum().backward()
