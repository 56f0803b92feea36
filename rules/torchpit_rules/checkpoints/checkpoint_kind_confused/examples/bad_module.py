import torch
from torch import nn

online, target = nn.Linear(4, 2), nn.Linear(4, 2)
target.load_state_dict(online)
