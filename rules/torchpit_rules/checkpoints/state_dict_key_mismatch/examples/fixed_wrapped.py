import torch
from torch import nn

torch.save(nn.Linear(4, 2).state_dict(), "net.pt")
model = nn.DataParallel(nn.Linear(4, 2))
model.module.load_state_dict(torch.load("net.pt", map_location="cpu"))
