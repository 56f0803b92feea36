import resource

import torch
from torch.utils.data import DataLoader

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))  # for this process alone
    kept = list(DataLoader(torch.ones(100, 3), num_workers=1))
