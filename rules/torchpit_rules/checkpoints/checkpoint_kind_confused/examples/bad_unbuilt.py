import torch
from torch import nn

model = nn.Linear(4, 2)
torch.save(model.state_dict(), "net.pt")
restored = torch.load("net.pt", map_location="cpu")
restored(torch.ones(4))
