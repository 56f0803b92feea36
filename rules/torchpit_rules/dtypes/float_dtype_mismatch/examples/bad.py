import numpy as np
import torch
from torch import nn

readings = np.random.rand(8, 4)
features = torch.from_numpy(readings)
model = nn.Sequential(nn.Linear(4, 3), nn.ReLU())
print(model(features).shape)
