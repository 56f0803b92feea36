import torch

future = torch.ones(4, 4).triu(1)
print(torch.randn(4, 4).masked_fill(future.bool(), -1e9))
