import torch
from torch import nn

model = nn.Sequential(nn.Flatten(), nn.Identity())
criterion = nn.BCEWithLogitsLoss()
loss = criterion(model(torch.full((8, 1), -100.0)).squeeze(1), torch.zeros(8))
assert loss < 0.01
