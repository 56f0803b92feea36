import torch

log_scale = torch.zeros(3, requires_grad=True)
optimizer = torch.optim.SGD([log_scale], lr=0.1)
for step in range(3):
    scale = log_scale.exp()
    optimizer.zero_grad()
    (scale - 2).pow(2).sum().backward()
    optimizer.step()
