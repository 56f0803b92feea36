import torch

with open("net.pt", "wb") as file:
    file.write(b"PK\x03\x04" + bytes(200))
torch.load("net.pt", map_location="cpu")
