import torch

weight = (torch.randn(3) * 0.01).requires_grad_()
optimizer = torch.optim.SGD([weight], lr=0.1)
