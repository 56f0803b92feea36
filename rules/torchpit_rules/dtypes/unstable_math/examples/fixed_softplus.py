import torch

margin = torch.tensor(100.0)
assert torch.nn.functional.softplus(margin).isfinite()
