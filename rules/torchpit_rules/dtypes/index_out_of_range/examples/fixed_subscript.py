import torch

box = torch.randn(8, 4)
print(box[:, 3])
