import torch

tokens = torch.tensor([3, 1, 0])
keep = 1 - (tokens == 0)
