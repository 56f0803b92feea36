import torch

weights = torch.tensor([1, 2, 3], requires_grad=True)
weights.sum().backward()
