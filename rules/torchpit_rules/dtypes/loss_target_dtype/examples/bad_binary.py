import torch
import torch.nn.functional as F
from torch import nn

clicked = torch.tensor([0, 1, 1, 0])
scores = nn.Linear(5, 1)(torch.randn(4, 5)).squeeze(1)
F.binary_cross_entropy_with_logits(scores, clicked).backward()
