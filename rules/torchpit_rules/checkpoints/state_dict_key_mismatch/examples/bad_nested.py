import torch
from torch import nn

torch.save({"epoch": 3, "net": nn.Linear(4, 2).state_dict()}, "net.pt")
model = nn.Linear(4, 2)
model.load_state_dict(torch.load("net.pt", map_location="cpu"))
