import torch
from torch import nn

trained = nn.DataParallel(nn.Linear(4, 2))
torch.save(trained.state_dict(), "net.pt")
model = nn.Linear(4, 2)
model.load_state_dict(torch.load("net.pt", map_location="cpu"))
