import random
from collections import deque

import torch
import torch.nn.functional as F
from torch import nn

critic, memory = nn.Linear(3, 1), deque(maxlen=100)
for _ in range(6):
    memory.append((torch.randn(3), random.random()))
states, rewards = zip(*random.sample(memory, 4), strict=True)
values = critic(torch.stack(states))
F.mse_loss(values.squeeze(1), torch.tensor(rewards)).backward()
