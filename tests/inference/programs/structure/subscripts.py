import pickle

import torch
from torch import nn

x = torch.zeros(4, 5, 6)
picks = torch.zeros(2, 3, dtype=torch.long)
adjacent = x[:, picks, picks]  # -> [4, 2, 3] contiguous
apart = x[picks, :, picks]  # -> [2, 3, 5]
after_integer = x[0, :, [1, 2]]  # -> [5, 2]
masked = x[x[:, :, 0] == 0]  # -> [?, 6]
found = (x == 0).nonzero()  # -> int64 [?, 3]
chosen = x.gather(2, torch.zeros(4, 5, 1, dtype=torch.long))  # -> [4, 5, 1]

x[0] = torch.ones(6, requires_grad=True)
joined = x  # -> grad non-leaf
lifted = torch.zeros(2, 3).unsqueeze_(0).transpose_(1, 2)  # -> [1, 3, 2] strided

hidden = nn.Linear(6, 8)(pickle.loads(pickle.dumps(torch.zeros(2, 3, 6))))
start = hidden[..., :3]  # -> […, 3]
last = hidden[..., -1, :]  # -> […, 8]
halves = hidden.chunk(2, dim=-1)[1]  # -> […, 4]
both = torch.cat([hidden, hidden], dim=-1)  # -> […, 16]
scores = hidden @ torch.zeros(8, 5)  # -> […, 5]
mixed = torch.einsum("bnd,bmd->bnm", hidden, hidden)  # -> [?, ?, ?]

# An index that cannot be seen may give a view, through which a write reaches the buffer.
buffer = torch.zeros(3, 6)
buffer[pickle.loads(pickle.dumps(1))].copy_(x[0, 0])
total = buffer.sum()  # -> unknown-grad
total.backward()
