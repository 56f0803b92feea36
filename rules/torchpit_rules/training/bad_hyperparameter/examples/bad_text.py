import os

import torch
from torch import nn

optimizer = torch.optim.Adam(nn.Linear(4, 1).parameters(), lr=os.environ.get("RATE", "1e-3"))
