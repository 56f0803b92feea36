import torch

weight = torch.randn(3, requires_grad=True) * 0.01
optimizer = torch.optim.SGD([weight], lr=0.1)
