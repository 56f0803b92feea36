import torch

rate = torch.tensor(1e-9)
assert torch.log1p(rate) > 0
