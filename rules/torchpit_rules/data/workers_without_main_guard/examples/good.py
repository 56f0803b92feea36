import torch
from torch.utils.data import DataLoader

data = torch.ones(4, 3)
print(list(DataLoader(data, num_workers=0)))
print(list(DataLoader(data, num_workers=1, multiprocessing_context="fork")))
loader = DataLoader(data, num_workers=1)


def train():
    for batch in loader:
        print(batch.shape)


if __name__ == "__main__":
    train()
