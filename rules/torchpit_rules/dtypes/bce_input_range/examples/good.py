import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid())
probabilities = model(torch.randn(8, 4))

print(F.binary_cross_entropy(probabilities.view(-1), torch.ones(8)))
print(F.binary_cross_entropy((probabilities.tanh() + 1) / 2, torch.ones(8, 1)))
