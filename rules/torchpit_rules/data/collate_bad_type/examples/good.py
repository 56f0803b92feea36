import torch
from torch.utils.data import DataLoader, Dataset, default_collate

ROWS = ["0.5", "1.5", "n/a", "2.5"]


class Readings(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        try:
            return torch.tensor(float(ROWS[index]))
        except ValueError:
            print("cannot read row", index)


def without_none(samples):
    return default_collate([sample for sample in samples if sample is not None])


for batch in DataLoader(Readings(), batch_size=2, collate_fn=without_none):
    print(batch)
