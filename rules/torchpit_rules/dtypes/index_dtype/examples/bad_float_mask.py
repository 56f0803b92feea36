import torch

scores = torch.randn(6)
keep = (scores > 0).float()
print(scores[keep])
