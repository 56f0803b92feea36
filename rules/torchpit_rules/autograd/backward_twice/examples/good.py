import torch
from torch import nn

encoder = nn.Sequential(nn.Linear(8, 16), nn.ReLU())
probe = nn.Linear(16, 3)

for step in range(3):
    features = encoder(torch.randn(5, 8))
    features.pow(2).mean().backward()
    probe(features.detach()).mean().backward()

# An addition saves nothing, so there is nothing to free.
weight = torch.randn(4, requires_grad=True)
shifted = weight + 2
shifted.sum().backward()
shifted.mean().backward()
