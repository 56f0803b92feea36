import torch
from torch import nn

model = nn.Linear(4, 1).requires_grad_(False)
wrappers = set()
compiled = torch.compile(model, backend="eager")
for _ in range(3):
    wrappers.add(compiled)
assert len(wrappers) == 1
