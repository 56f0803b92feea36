# not run: a stale comment changes nothing in a run
import torch

flat = torch.ones(2, 3).t().reshape(-1)  # torchpit: ignore[view-non-contiguous]
