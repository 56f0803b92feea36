from torch.utils.data import DataLoader, Dataset

NAMES = ["cat", "dog", "Cat", "dog"]
CLASSES = {"cat": 0, "dog": 1}


class Readings(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return CLASSES[NAMES[index]]


if __name__ == "__main__":
    for batch in DataLoader(Readings(), batch_size=2, num_workers=1):
        print(batch)
