import numpy as np
import torch
from torch import nn

points = torch.from_numpy(np.random.rand(8, 4))
precise = nn.Linear(4, 1).double()
print(precise(points).shape)

# Elementwise ops promote, and a 0-d double does not widen a vector.
model = nn.Linear(4, 1)
scale = torch.tensor(0.5, dtype=torch.float64)
print(model(torch.randn(8, 4) * scale) + points)

with torch.autocast("cpu"):
    print(model(torch.randn(8, 4).bfloat16()).shape)
