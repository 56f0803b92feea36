import torch

with open("net.pt", "wb") as file:
    file.write(b"")
torch.load("net.pt", map_location="cpu")
