import torch

margin = torch.tensor([-200.0, 1.0], requires_grad=True)
loss = -torch.nn.functional.logsigmoid(margin).mean()
loss.backward()
assert margin.grad.isfinite().all()
