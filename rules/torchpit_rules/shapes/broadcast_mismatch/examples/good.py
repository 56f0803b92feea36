import torch

images = torch.rand(2, 3, 4, 4)
centred = images - torch.rand(3, 1, 1)
table = torch.rand(5, 1) * torch.rand(7)
