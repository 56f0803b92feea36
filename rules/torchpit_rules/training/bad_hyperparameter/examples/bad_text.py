import torch
from torch import nn

settings = {"lr": "1e-3"}
optimizer = torch.optim.Adam(nn.Linear(4, 1).parameters(), lr=settings["lr"])
