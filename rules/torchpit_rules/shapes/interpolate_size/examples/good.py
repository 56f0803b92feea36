import torch
import torch.nn.functional as F

volume = F.interpolate(torch.rand(1, 2, 3, 3, 3), size=(4, 6, 6))
square = F.interpolate(volume[:, :, 0], size=8)
