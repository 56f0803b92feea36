import torch

samples = torch.randn(20, 3)
variances, axes = torch.linalg.eigh(samples.T @ samples, UPLO="U")
