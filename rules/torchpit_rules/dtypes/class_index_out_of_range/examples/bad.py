import torch
import torch.nn.functional as F
from torch import nn

ratings = torch.tensor([1, 5, 3, 2])
model = nn.Linear(6, 5)
F.cross_entropy(model(torch.randn(4, 6)), ratings).backward()
