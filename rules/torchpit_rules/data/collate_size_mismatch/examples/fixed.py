import torch
from torch.utils.data import DataLoader, Dataset


class Readings(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.ones(index + 1), index % 2


def collate_padded(samples):
    sequences, *others = zip(*samples)
    return torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True), *map(torch.utils.data.default_collate, others)


for batch in DataLoader(Readings(), batch_size=2, collate_fn=collate_padded):
    print(batch)
