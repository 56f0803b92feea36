import torch

x = torch.randn(4)
if torch.isnan(x):
    print("diverged")
