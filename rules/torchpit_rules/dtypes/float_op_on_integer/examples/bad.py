import torch

predicted = torch.randn(8, 3).argmax(1)
labels = torch.randint(0, 3, (8,))
print((predicted == labels).mean())
