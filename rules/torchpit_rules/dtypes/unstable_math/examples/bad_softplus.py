import torch

margin = torch.tensor(100.0)
assert torch.log(1 + margin.exp()).isfinite()
