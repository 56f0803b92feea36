import torch

images, mean = torch.rand(2, 3, 4, 4), torch.rand(3)
centred = images - mean
