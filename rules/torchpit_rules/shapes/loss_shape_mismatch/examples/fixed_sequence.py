import torch
import torch.nn.functional as F
from torch import nn

logits = nn.Linear(4, 10)(torch.randn(2, 7, 4))
loss = F.cross_entropy(logits.transpose(1, 2), torch.randint(10, (2, 7)))
