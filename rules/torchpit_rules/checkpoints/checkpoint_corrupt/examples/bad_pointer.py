import torch

with open("net.pt", "wb") as file:
    file.write(b"version 1")
torch.load("net.pt", map_location="cpu")
