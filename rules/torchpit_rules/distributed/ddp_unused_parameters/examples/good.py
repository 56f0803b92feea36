import os

import torch
import torch.distributed as dist
from torch import nn

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
store = f"file://{os.getcwd()}/store-{os.getpid()}"
dist.init_process_group("gloo", init_method=store, rank=0, world_size=1)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)
        self.pooler = nn.Linear(2, 2)
        self.pooler.requires_grad_(False)

    def forward(self, x):
        return self.fc(x)


model = nn.parallel.DistributedDataParallel(Net())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(2):
    optimizer.zero_grad()
    model(torch.randn(3, 4)).sum().backward()
    optimizer.step()
