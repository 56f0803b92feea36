import torch

scores = torch.tensor([[100.0, 0.0]])
total = scores.exp().sum(dim=1).log()
assert total.isfinite().all()
