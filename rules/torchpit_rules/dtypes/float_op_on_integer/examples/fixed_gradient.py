import torch

weights = torch.tensor([1, 2, 3], requires_grad=True, dtype=torch.float32)
weights.sum().backward()
