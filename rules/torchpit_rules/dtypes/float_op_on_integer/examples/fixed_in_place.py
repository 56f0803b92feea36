import torch

pixels = torch.zeros(3, 4, 4, dtype=torch.uint8)
pixels = pixels / 255
print(pixels)
