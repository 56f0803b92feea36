import torch
import torch.nn.functional as F

skip = torch.randn(2, 4, 7, 7)
x = F.interpolate(F.max_pool2d(skip, 2), size=skip.shape[2:])
merged = torch.cat([x, skip], dim=1)
