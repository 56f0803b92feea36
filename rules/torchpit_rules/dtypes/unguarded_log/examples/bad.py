import torch

margin = torch.tensor([-200.0, 1.0], requires_grad=True)
loss = -torch.log(torch.sigmoid(margin)).mean()
loss.backward()
assert margin.grad.isfinite().all()
