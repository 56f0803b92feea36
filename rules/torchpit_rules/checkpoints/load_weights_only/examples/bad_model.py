import torch
from torch import nn

torch.save(nn.Linear(4, 2), "net.pt")
model = torch.load("net.pt", map_location="cpu")
