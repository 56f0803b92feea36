import torch

state, action = torch.randn(8, 4), torch.randn(8, 2)
both = torch.cat([state, action], dim=1)
