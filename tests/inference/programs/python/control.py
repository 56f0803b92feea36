import random

import torch
from torch import nn

flag = random.random() < 0.5

x = torch.zeros(2, 3) if flag else torch.zeros(2, 4, dtype=torch.int64)  # -> [2, ?] unknown-dtype
width = 3 if flag else 4
if flag:
    correlated = torch.zeros(width)  # -> [3]


def first_match(values):
    for value in values:
        if random.random() < 0.5:
            return value.t()
        if flag:
            break
    return torch.zeros(5, 2)


found = first_match([torch.zeros(2, 5), torch.zeros(2, 6)])  # -> [?, 2]

grown = torch.zeros(1, 4)
for _ in range(100):
    grown = torch.cat([grown, torch.zeros(1, 4)])  # -> [?, 4]
finished = grown  # -> [?, 4]

halved, size = torch.zeros(16), 16
while size > 2:
    halved, size = halved[::2], size // 2
smallest = halved  # -> [2]

outputs = []
for _ in range(100):
    outputs.append(torch.zeros(3))
collected = torch.stack(outputs)  # -> [100, 3]

state = None
for _ in range(100):
    state = torch.zeros(2) if state is None else state + 1  # -> [2]

try:
    attempted = torch.zeros(2, 2)
except ValueError:
    attempted = torch.zeros(2, 3)
finally:
    torch.set_grad_enabled(False)
recovered = nn.Linear(2, 1)(attempted.t())  # -> [?, 1] no-grad
torch.set_grad_enabled(True)

match "wide":
    case "narrow" | "thin":
        chosen = torch.zeros(1)
    case _:
        chosen = torch.zeros(9)
matched = chosen  # -> [9]
