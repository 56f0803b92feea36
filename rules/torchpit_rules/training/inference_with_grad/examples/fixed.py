import torch
from torch import nn

model = nn.Linear(4, 2).eval()
outputs = []
with torch.no_grad():
    for x in torch.randn(24, 4).split(8):
        outputs.append(model(x))
assert all(output.grad_fn is None for output in outputs)
