import torch

rows = torch.cat([torch.empty(0), torch.rand(2, 3), torch.rand(4, 3)])
wide = torch.cat([rows, torch.rand(6, 5)], dim=-1)
