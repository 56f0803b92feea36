import torch

prompt = (torch.randn(4) * 0.02).requires_grad_()
optimizer = torch.optim.SGD([prompt], lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    prompt.square().sum().backward()
    optimizer.step()
