import torch
from torch import nn

tokens = torch.zeros(2, 5, 4)
nn.MultiheadAttention(4, 2)(tokens, tokens, tokens, attn_mask=torch.zeros(5, 5))
