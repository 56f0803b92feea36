import torch

samples = 2**28
distances = torch.empty(samples, samples)
