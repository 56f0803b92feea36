import torch

rate = torch.tensor(1e-9)
assert torch.log(1 + rate) > 0
