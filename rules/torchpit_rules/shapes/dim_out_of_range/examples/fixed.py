import torch
from torch import nn

logits = nn.Linear(4, 3)(torch.randn(4))
choice = logits.argmax(dim=-1)
