import random

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Readings(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        own = np.random.default_rng(index)
        return np.random.rand() + random.random() + own.normal()


if __name__ == "__main__":
    np.random.seed(0)
    loader = DataLoader(Readings(), num_workers=2)
    assert len(torch.cat(list(loader)).unique()) == 4
