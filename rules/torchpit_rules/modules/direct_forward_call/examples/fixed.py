import torch
from torch import nn

model, seen = nn.Linear(4, 2), []
model.register_forward_hook(lambda module, inputs, output: seen.append(output.shape))
print(model(torch.randn(3, 4)))
assert seen
