# not run: only a real GPU runs behind the clock
import time

import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(64, 64).to(device)
batch = torch.randn(32, 64, device=device)

if torch.cuda.is_available():
    torch.cuda.synchronize()
start = time.perf_counter()
for _ in range(10):
    model(batch)
if torch.cuda.is_available():
    torch.cuda.synchronize()
print(time.perf_counter() - start)
