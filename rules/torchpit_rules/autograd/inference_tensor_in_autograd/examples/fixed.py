import torch
from torch import nn

backbone, head = nn.Linear(4, 4), nn.Linear(4, 2)
with torch.no_grad():
    features = backbone(torch.randn(8, 4))
head(features).sum().backward()
