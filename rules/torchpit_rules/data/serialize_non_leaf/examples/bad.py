import torch
from torch.utils.data import DataLoader, Dataset


class Readings(Dataset):
    def __init__(self):
        self.encoder = torch.nn.Linear(3, 2).eval()

    def __len__(self):
        return 4

    def __getitem__(self, index):
        features = self.encoder(torch.ones(3))
        return features, index


if __name__ == "__main__":
    for batch in DataLoader(Readings(), batch_size=2, num_workers=1):
        print(batch)
