import torch

w = torch.randn(3, requires_grad=True)
b = torch.zeros(1, requires_grad=True)
for step in range(3):
    (torch.randn(4, 3) @ w + b).pow(2).mean().backward()
    w -= 0.1 * w.grad
    w.grad.zero_()
