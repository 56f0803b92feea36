import torch

x = torch.randn(4)
if torch.isnan(x).any():
    print("diverged")
