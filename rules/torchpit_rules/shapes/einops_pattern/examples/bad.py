import torch

q, k = torch.randn(2, 4, 5, 8), torch.randn(2, 4, 7, 8)
scores = torch.einsum("bid,bjd->bij", q, k)
