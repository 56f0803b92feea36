import torch
import torch.nn.functional as F

scores = torch.tensor([[200.0, 0.0]], requires_grad=True)
chances = F.softmax(scores, dim=1)
entropy = -(chances * chances.log()).sum()
assert entropy.isfinite()
