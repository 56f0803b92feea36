import torch
from torch import nn

model = nn.Linear(4, 1).requires_grad_(False)
wrappers = set()
for _ in range(3):
    compiled = torch.compile(model, backend="eager")
    wrappers.add(compiled)
assert len(wrappers) == 1
