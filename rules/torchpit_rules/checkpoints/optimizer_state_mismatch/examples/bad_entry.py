import torch
from torch import nn

optimizer = torch.optim.SGD(nn.Linear(4, 2).parameters(), lr=0.1)
optimizer.load_state_dict({"optimizer": optimizer.state_dict()})
