# not run: it is slow only on a GPU
import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
for size in range(1, 4):
    mask = torch.ones(size, size).to(device)
