import torch

samples = torch.randn(20, 3)
variances, axes = torch.symeig(samples.T @ samples, eigenvectors=True)
