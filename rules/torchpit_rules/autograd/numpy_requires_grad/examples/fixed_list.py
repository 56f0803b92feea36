import numpy as np
import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
print(np.array([tensor.detach() for tensor in [model(x).sum(), model(x).mean()]]))
