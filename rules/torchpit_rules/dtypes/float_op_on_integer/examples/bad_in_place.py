import torch

pixels = torch.zeros(3, 4, 4, dtype=torch.uint8)
pixels /= 255
print(pixels)
