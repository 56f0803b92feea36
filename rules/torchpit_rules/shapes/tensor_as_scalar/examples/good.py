import torch

one = torch.rand(1, 1)
if one > 0.5:
    print(one.item(), float(one[0]))
