import torch

tokens = torch.randn(2, 6, 8)
rows = tokens.view(-1, 8)
heads = rows.reshape(2, 6, 2, -1)
