import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
with torch.inference_mode():
    output = model(x)
output += 1
