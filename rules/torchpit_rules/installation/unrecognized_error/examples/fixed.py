import torch

latencies = torch.rand(100)
slowest = torch.quantile(latencies, 0.95)
