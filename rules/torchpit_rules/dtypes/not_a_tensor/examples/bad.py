import numpy as np
import torch
from torch import nn

features = np.random.rand(8, 4)
model = nn.Linear(4, 2)
print(model(features).shape)
