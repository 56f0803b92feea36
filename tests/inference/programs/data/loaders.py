import itertools
import random
from collections import namedtuple

import torch
from torch.utils import data
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

Pair = namedtuple("Pair", "left right")
table = TensorDataset(torch.zeros(10, 3), torch.zeros(10).long())
loader = DataLoader(table, batch_size=4, shuffle=True)
for rows, labels in loader:  # -> float32 [batch, 3] cpu no-grad contiguous; int64 [batch]
    wide = rows.view(len(labels), 1, -1)  # -> [batch, 1, 3]
for _, (counted, _) in enumerate(loader):
    kept = counted  # -> [batch, 3]
for (a, _), (_, b) in zip(loader, itertools.cycle(loader), strict=False):
    both = a.t()  # -> [3, batch]
    label = b  # -> int64
first, _ = next(iter(loader))  # -> [batch, 3]
batches, steps = iter(loader), 0
while steps < 5:
    try:
        drawn, _ = next(batches)  # -> [batch, 3]
    except StopIteration:
        batches = iter(loader)
        drawn, _ = next(batches)
    used = drawn  # -> [batch, 3]
    steps += 1
lengths = torch.zeros(len(loader), len(loader.dataset), loader.batch_size)  # -> [3, 10, 4]
dropped = torch.zeros(len(DataLoader(table, 4, drop_last=True)))  # -> [2]

train, rest = data.random_split(table, [0.75, 0.25])
split = torch.zeros(len(train), len(rest), len(data.ConcatDataset([train, table])))  # -> [8, 2, 18]
joined, _ = next(iter(DataLoader(train + rest, batch_size=2)))  # -> [batch, 3]
chosen = DataLoader(data.Subset(table, range(6)), 2, sampler=data.SubsetRandomSampler([0, 1, 2]))
sampled = torch.zeros(len(chosen), len(chosen.dataset))  # -> [2, 6]
grouped = data.BatchSampler(data.SequentialSampler(table), 5, False)
group, _ = next(iter(DataLoader(table, batch_sampler=grouped)))  # -> [batch, 3]
single, _ = next(iter(DataLoader(table, batch_size=None)))  # -> [3]
plain = next(iter(DataLoader(torch.zeros(6, 2, 2), 3)))  # -> [batch, 2, 2]
listed = next(iter(DataLoader([{"x": 0.5}, {"x": 1.5}], 2)))["x"]  # -> float64 [batch]


class Records(Dataset):
    def __init__(self):
        super().__init__()
        self.pictures = torch.zeros(6, 4, 5, 3)

    def __len__(self):
        return len(self.pictures)

    def __getitem__(self, index):
        return {
            "picture": self.pictures[index].permute(2, 0, 1),
            "weight": random.random(),
            "pair": Pair(index, True),
            "box": [1.0, 2],
            "name": "record",
        }


for record in DataLoader(Records(), batch_size=3):
    picture = record["picture"]  # -> float32 [batch, 3, 4, 5] contiguous
    weight = record["weight"]  # -> float64 [batch]
    left, right = record["pair"].left, record["pair"].right  # -> int64 [batch]; bool [batch]
    low, high = record["box"]  # -> float64 [batch]; int64 [batch]
    names = torch.zeros(len(record["name"]))  # -> [batch]


class Stream(IterableDataset):
    def __iter__(self):
        while True:
            yield torch.zeros(7), 1


for streamed, _ in DataLoader(Stream(), batch_size=2):  # -> [batch, 7]
    last = streamed
    break


def by_hand(samples):
    return torch.zeros(len(samples), *samples[0][0].shape), data.default_collate(samples)[1]


for own, default in DataLoader(table, 4, collate_fn=by_hand):  # -> [batch, 3]; int64 [batch]
    last = own, default
