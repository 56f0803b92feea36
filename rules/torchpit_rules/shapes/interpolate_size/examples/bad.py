import torch
import torch.nn.functional as F

small, skip = torch.rand(2, 3, 4, 4), torch.rand(2, 3, 8, 8)
large = F.interpolate(small, size=skip.shape, mode="bilinear")
