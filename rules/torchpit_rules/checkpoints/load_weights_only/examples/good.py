import torch
from torch import nn

torch.save({"model": nn.Linear(4, 2).state_dict(), "epoch": 3}, "net.pt")
saved = torch.load("net.pt", map_location="cpu")
