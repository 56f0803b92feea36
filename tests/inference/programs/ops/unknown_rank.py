import torch
from torch import nn

project = nn.Linear(8, 16)


def attend(x):
    h = project(x)  # -> […, 16]
    weights = h.softmax(-1)  # -> […, 16]
    pooled = h.mean(-2)  # -> […, 16]
    scale = h.pow(2).mean(-1, keepdim=True)  # -> […, 1]
    normed = h * torch.rsqrt(scale + 1e-6)  # -> […, 16]
    top = h.topk(3).values  # -> […, 3]
    noise = torch.randn(h.shape)  # -> […, 16]
    total = h.sum()  # -> []
    return weights, pooled, normed, top, noise, total


empty = torch.zeros(0)  # -> [0]
