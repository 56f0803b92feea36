import torch
from torch import nn

tokens, padding = torch.zeros(2, 5, 4), torch.zeros(2, 5, dtype=torch.bool)
nn.MultiheadAttention(4, 2)(tokens, tokens, tokens, key_padding_mask=padding)
