import random

import torch
from torch.nn.utils.rnn import pad_sequence

x = torch.zeros(2, 3, requires_grad=True)
wide = torch.cat([x, x.double()], dim=1)  # -> float64 [2, 6] grad contiguous
grown = torch.cat([torch.empty(0), x])  # -> [2, 3]
piled = torch.stack([x, x], -1)  # -> [2, 3, 2] contiguous
rows = torch.vstack([x, x[0]])  # -> [3, 3]
padded = pad_sequence([x, torch.zeros(5, 3)], batch_first=True)  # -> [2, 5, 3]

steps = []
for _ in range(40):
    steps.append(x * 2)
history = torch.stack(steps, dim=1)  # -> [2, 40, 3] grad
long = torch.cat(steps)  # -> [80, 3]

parts = [x.detach()]
if random.uniform(0, 2) < 3:
    parts.append(x)
some = torch.cat(parts)  # -> float32 [?, 3] unknown-grad

q, k, v = torch.zeros(2, 5, 12).chunk(3, dim=-1)  # -> [2, 5, 4] strided; [2, 5, 4]; [2, 5, 4]
most, rest = torch.zeros(7, 2).split(4)  # -> [4, 2] contiguous; [3, 2]
first, second = x.unbind()  # -> [3] grad; [3]
windows = torch.zeros(2, 10).unfold(1, 4, 2)  # -> [2, 4, 4] strided
tiled = x.repeat(4, 1, 2)  # -> [4, 2, 6] contiguous
ys, xs = torch.meshgrid(x[0], x[:, 0], indexing="ij")  # -> [3, 2] strided; [3, 2]
