import torch
from torch.utils.data import DataLoader

def collate(rows):
    return torch.cat(rows)


if __name__ == "__main__":
    loader = DataLoader(
        torch.ones(4, 3),
        num_workers=1,
        collate_fn=collate,
        multiprocessing_context="spawn",
    )
    print(list(loader))
