# runs on a fake GPU
import torch
from torch import nn


class Centre(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.ones(4) / 2, persistent=False)

    def forward(self, x):
        return x - self.mean


print(Centre().cuda()(torch.randn(8, 4).cuda()).shape)
