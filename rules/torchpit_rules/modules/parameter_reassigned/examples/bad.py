import torch
from torch import nn

layer = nn.Linear(2, 2)
layer.weight = layer.weight * 0.5
