import torch
from torch import nn

torch.save(nn.Linear(4, 5).state_dict(), "net.pt")
model = nn.Linear(4, 5)
model.load_state_dict(torch.load("net.pt", map_location="cpu"))
