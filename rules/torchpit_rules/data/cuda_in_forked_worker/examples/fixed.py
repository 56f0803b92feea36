# not run: it needs a GPU
import torch
from torch.utils.data import DataLoader, Dataset

device = "cuda" if torch.cuda.is_available() else "cpu"


class Readings(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.ones(3).to(device)


if __name__ == "__main__":
    for batch in DataLoader(Readings(), batch_size=2, num_workers=0):
        print(batch)
