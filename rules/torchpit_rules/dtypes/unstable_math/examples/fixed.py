import torch

scores = torch.tensor([[100.0, 0.0]])
total = torch.logsumexp(scores, dim=1)
assert total.isfinite().all()
