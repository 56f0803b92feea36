import torch

rate = torch.tensor(1e-9)
growth = torch.expm1(rate)
assert growth > 0
