import torch

vector = torch.rand(4)
column = vector.unsqueeze(1)
pair = torch.stack([vector, vector], dim=1)
total = vector.sum().sum(dim=0)
