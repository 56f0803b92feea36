import torch
from torch.utils.data import DataLoader

if __name__ == "__main__":
    loader = DataLoader(
        torch.ones(4, 3),
        num_workers=1,
        collate_fn=lambda rows: torch.cat(rows),
        multiprocessing_context="spawn",
    )
    print(list(loader))
