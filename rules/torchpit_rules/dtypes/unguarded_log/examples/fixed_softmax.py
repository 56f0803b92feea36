import torch
import torch.nn.functional as F

scores = torch.tensor([[200.0, 0.0]], requires_grad=True)
chances = F.softmax(scores, dim=1)
entropy = -(chances * scores.log_softmax(dim=1)).sum()
assert entropy.isfinite()
