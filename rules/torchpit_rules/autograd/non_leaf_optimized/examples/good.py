import torch

# A cast that changes nothing gives back the leaf itself.
weight = torch.randn(3, requires_grad=True).float()
optimizer = torch.optim.SGD([weight], lr=0.1)
