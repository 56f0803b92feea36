import torch

samples = 2**8
distances = torch.empty(samples, samples)
