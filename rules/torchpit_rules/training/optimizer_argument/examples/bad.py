import torch

image = torch.zeros(3, requires_grad=True)
optimizer = torch.optim.SGD(image, lr=0.1)
