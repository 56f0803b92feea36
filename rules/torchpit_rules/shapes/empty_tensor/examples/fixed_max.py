import torch

scores, best = torch.zeros(6), []
kept = scores[scores > 0.5]
if kept.numel() > 0:
    best.append(kept.max())
