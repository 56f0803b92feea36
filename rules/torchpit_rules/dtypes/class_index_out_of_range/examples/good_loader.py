import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset

features, grades = torch.randn(4, 6), torch.tensor([0, 1, 2, 3])


class Merged(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        grade = grades[index]
        if grade == 3:
            grade = torch.tensor(2)
        return features[index], grade


model = nn.Linear(6, 3)
for x, y in DataLoader(Merged(), batch_size=2):
    F.cross_entropy(model(x), y).backward()
for x, y in DataLoader(Subset(TensorDataset(features, grades), [0, 1, 2]), batch_size=2):
    F.cross_entropy(model(x), y).backward()
for x, y in DataLoader(TensorDataset(features, grades), batch_size=4):
    F.cross_entropy(model(x)[y < 3], y[y < 3], reduction="sum").backward()
    F.cross_entropy(model(x), y.clamp(max=2)).backward()
    F.cross_entropy(model(x), y, ignore_index=3).backward()
