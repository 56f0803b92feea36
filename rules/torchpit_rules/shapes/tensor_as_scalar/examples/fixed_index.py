import torch

loss = torch.randn(4).square().mean()
print(loss.item())
