import time

import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(64, 64).to(device)
batch = torch.randn(32, 64, device=device)

start = time.time()
total = model(batch).sum().item()
print(time.time() - start)

start = time.time()
model(batch)
if torch.cuda.is_available():
    torch.cuda.synchronize()
print(time.time() - start)
