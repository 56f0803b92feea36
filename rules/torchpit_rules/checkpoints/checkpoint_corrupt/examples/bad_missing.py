import torch

torch.load("net.pt", map_location="cpu")
