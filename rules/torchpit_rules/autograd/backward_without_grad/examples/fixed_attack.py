import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)


@torch.enable_grad()
def attack(clean):
    clean = clean.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(model(clean).sum(), clean)
    return clean + 0.1 * gradient.sign()


with torch.no_grad():
    print(model(attack(x)))
