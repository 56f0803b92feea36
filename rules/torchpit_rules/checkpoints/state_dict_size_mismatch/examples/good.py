import torch
from torch import nn

state = nn.Linear(4, 5).state_dict()
kept = {key: value for key, value in state.items() if key not in ("weight", "bias")}
nn.Linear(4, 2).load_state_dict(kept, strict=False)
