import torch
from torch import nn

encoder, head = nn.Linear(4, 4), nn.Linear(4, 1)
slow = torch.optim.SGD(encoder.parameters(), lr=0.01)
fast = torch.optim.SGD(head.parameters(), lr=0.1)
for x in torch.randn(24, 4).split(8):
    slow.zero_grad()
    fast.zero_grad()
    head(encoder(x)).sum().backward()
    fast.step()
    nn.utils.clip_grad_norm_(encoder.parameters(), 1.0)
    slow.step()
    norm = nn.utils.clip_grad_norm_(head.parameters(), float("inf"))
