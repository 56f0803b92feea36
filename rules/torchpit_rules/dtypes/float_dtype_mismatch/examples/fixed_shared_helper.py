import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


def as_tensor_of(array):
    return torch.from_numpy(array)


features = as_tensor_of(np.random.rand(8, 4))
labels = as_tensor_of(np.random.randint(0, 3, 8))
model = nn.Linear(4, 3)
print(F.cross_entropy(model(features.float()), labels))
print(model(features[:2].float()).shape)
