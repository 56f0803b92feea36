import torch

scores, best = torch.zeros(6), []
kept = scores[scores > 0.5]
best.append(kept.max())
