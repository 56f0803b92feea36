import torch
import torch.nn.functional as F
from torch import nn

scores = torch.randn(2, 5, 5)
weights = F.softmax(scores, 2)
same = nn.Softmax(-1)(scores)
maps = nn.Softmax2d()(scores)
