import torch

x = torch.randn(2, 5, 8)
scaled = torch.einsum("bnd,bnd->bn", x, torch.randn(1, 5, 8))
scores = torch.einsum("...id,...jd->...ij", x, x)
