import torch

with open("net.pt", "wb") as file:
    file.write(b"\x80\x02cold_models\nNet\n.")
torch.load("net.pt", map_location="cpu", weights_only=False)
