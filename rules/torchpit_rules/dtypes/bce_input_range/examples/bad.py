import torch
from torch import nn

model = nn.Linear(4, 1)
criterion = nn.BCELoss()
scores = model(torch.randn(32, 4)).squeeze(1)
criterion(scores, torch.ones(32)).backward()
