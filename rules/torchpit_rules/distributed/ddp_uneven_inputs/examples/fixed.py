import os
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn


def train(rank, store):
    dist.init_process_group("gloo", store, timedelta(seconds=20), world_size=2, rank=rank)
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    batches = [torch.randn(3, 4) for _ in range(2 + rank)]
    with model.join():
        for x in batches:
            optimizer.zero_grad()
            model(x).mean().backward()
            optimizer.step()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = f"file://{os.getcwd()}/store-{os.getpid()}"
    # The group is left to the exit: destroying it right after a collective can deadlock in Gloo.
    mp.start_processes(train, (store,), nprocs=2, start_method="fork")
