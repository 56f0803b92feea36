# not run: it needs a checkpoint
import torch

state = torch.load("weights.pt")  # torchpit: ignore[load-without-map-location]
