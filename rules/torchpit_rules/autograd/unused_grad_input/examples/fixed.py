import torch
from torch import nn

model = nn.Linear(4, 2)
images = torch.rand(3, 4)
adversarial = images.clone().requires_grad_()
loss = model(adversarial).pow(2).mean()
(gradient,) = torch.autograd.grad(loss, adversarial)
