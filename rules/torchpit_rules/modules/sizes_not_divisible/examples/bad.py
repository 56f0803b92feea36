import torch
from torch import nn

attention = nn.MultiheadAttention(10, 3)
