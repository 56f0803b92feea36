import torch
from torch.utils.data import DataLoader, Dataset


class Readings(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.ones(index + 1), index % 2


for batch in DataLoader(Readings(), batch_size=2):
    print(batch)
