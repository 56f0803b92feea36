import torch
from torch import nn


class Pyramid(nn.Module):
    def forward(self, levels, image, size):
        return sum(level.mean(1) for level in levels) + image.mean(1) / size[0]


model = nn.DataParallel(Pyramid())
print(model([torch.randn(2, 8), torch.randn(2, 4)], torch.randn(2, 16), [32, 32]))
