import torch
from torch.utils.data import DataLoader

loader = DataLoader(torch.ones(4, 3), num_workers=1, multiprocessing_context="spawn")
for batch in loader:
    print(batch.shape)
