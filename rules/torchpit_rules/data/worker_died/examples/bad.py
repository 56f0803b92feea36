import os

from torch.utils.data import DataLoader, Dataset


class Readings(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        os._exit(3)  # as native code may


if __name__ == "__main__":
    for batch in DataLoader(Readings(), batch_size=2, num_workers=1):
        print(batch)
