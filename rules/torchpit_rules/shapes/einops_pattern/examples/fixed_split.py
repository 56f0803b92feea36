import torch
from einops import rearrange

heads = rearrange(torch.randn(2, 5, 8), "b n (h d) -> b h n d", h=4)
