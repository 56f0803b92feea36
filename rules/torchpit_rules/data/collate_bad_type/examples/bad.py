import torch
from torch.utils.data import DataLoader, Dataset

ROWS = ["0.5", "1.5", "n/a", "2.5"]


class Readings(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        try:
            return torch.tensor(float(ROWS[index]))
        except ValueError:
            print("cannot read row", index)


for batch in DataLoader(Readings(), batch_size=2):
    print(batch)
