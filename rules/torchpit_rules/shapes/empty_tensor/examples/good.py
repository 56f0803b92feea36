import torch

scores = torch.rand(6)
kept = scores[scores > 2]
total = kept.sum()
if kept.numel() > 0:
    best = kept.max()
