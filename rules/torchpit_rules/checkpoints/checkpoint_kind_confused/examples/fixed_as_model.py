import torch
from torch import nn

model = nn.Linear(4, 2)
torch.save(model.state_dict(), "net.pt")
model.load_state_dict(torch.load("net.pt", map_location="cpu"))
model.eval()
