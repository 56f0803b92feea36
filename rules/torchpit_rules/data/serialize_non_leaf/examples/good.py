import torch
from torch.utils.data import DataLoader, Dataset


class Readings(Dataset):
    def __init__(self):
        self.encoder = torch.nn.Linear(3, 2).eval()

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.encoder(torch.ones(3)), index


if __name__ == "__main__":
    print(list(DataLoader(Readings(), batch_size=2)))
    with torch.no_grad():
        print(list(DataLoader(Readings(), num_workers=1, multiprocessing_context="fork")))
