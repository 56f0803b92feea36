import torch
from torch import nn

trained = nn.Sequential(nn.Linear(4, 32), nn.Dropout(0.5))
model = nn.Sequential(nn.Linear(4, 32), nn.Dropout(0.5))
model.load_state_dict(trained.state_dict())
with torch.no_grad():
    scores = model(torch.randn(8, 4))
assert scores.count_nonzero() == scores.numel()
