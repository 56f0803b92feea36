import torch
from torch import nn

model = nn.Linear(4, 2).eval()
attacks = []
for x in torch.randn(24, 4).split(8):
    x = x.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(model(x).sum(), x)
    attacks.append(x.detach() + 0.1 * gradient.sign())

scores = []
for x in attacks:
    scores.append(model(x).sum())
torch.stack(scores).mean().backward()
