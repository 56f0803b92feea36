import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Noise(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        return torch.randn(4)


model = nn.Linear(4, 1)
for x in DataLoader(Noise(), batch_size=8):
    model(x).mean().backward()
