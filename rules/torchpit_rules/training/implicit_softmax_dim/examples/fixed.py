import torch
import torch.nn.functional as F

scores = torch.randn(2, 5, 5)
weights = F.softmax(scores, dim=-1)
