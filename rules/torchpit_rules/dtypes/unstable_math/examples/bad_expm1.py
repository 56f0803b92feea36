import torch

rate = torch.tensor(1e-9)
growth = torch.exp(rate) - 1
assert growth > 0
