import torch
import torch.nn.functional as F

image = torch.rand(3, 4, 4)
large = F.interpolate(image[None], size=(8, 8))[0]
