import torch

queries, keys = torch.randn(2, 5, 8), torch.randn(2, 7, 8)
scores = queries @ keys
