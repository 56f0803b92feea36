import os
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def train(rank, store):
    dist.init_process_group("gloo", store, timedelta(seconds=20), world_size=2, rank=rank)
    dataset = TensorDataset(torch.arange(32.0).reshape(8, 4))
    loader = DataLoader(dataset, batch_size=2, sampler=torch.utils.data.DistributedSampler(dataset))
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(2):
        loader.sampler.set_epoch(epoch)
        for (x,) in loader:
            optimizer.zero_grad()
            model(x).mean().backward()
            optimizer.step()
    assert len(loader) == 2


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = f"file://{os.getcwd()}/store-{os.getpid()}"
    # The group is left to the exit: destroying it right after a collective can deadlock in Gloo.
    mp.start_processes(train, (store,), nprocs=2, start_method="fork")
