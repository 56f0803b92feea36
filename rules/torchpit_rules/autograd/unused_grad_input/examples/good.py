import torch
from torch import nn

model = nn.Linear(4, 2)
spare = torch.zeros(1, requires_grad=True)
images = torch.rand(3, 4, requires_grad=True)
loss = model(images.clamp(0, 1)).pow(2).mean()
gradients = torch.autograd.grad(loss, [images, spare], allow_unused=True)
