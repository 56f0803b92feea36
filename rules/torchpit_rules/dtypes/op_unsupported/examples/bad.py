import torch

points = torch.rand(5, 2).half()
distances = torch.pdist(points)
