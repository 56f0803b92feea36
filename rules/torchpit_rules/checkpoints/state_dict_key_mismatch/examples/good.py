import torch
from torch import nn

trained = nn.DataParallel(nn.Linear(4, 2))
state = trained.state_dict()
plain = {key.removeprefix("module."): value for key, value in state.items()}
nn.Linear(4, 2).load_state_dict(plain)
