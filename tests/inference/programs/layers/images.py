import argparse

import torch
import torch.nn.functional as F
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int, default=4)
parser.add_argument("--rate", type=float, default=0.1)
args = parser.parse_args([])

x = torch.randn(2, 3, 9, 9)
conv = nn.Conv2d(3, args.width, 3, stride=2, padding=1)
h = conv(x)  # -> float32 [2, 4, 5, 5] cpu grad contiguous
area = torch.zeros(conv.kernel_size[0] * conv.kernel_size[1])  # -> [9]
first = next(iter(conv.parameters()))  # -> [4, 3, 3, 3] leaf
pixels = torch.randn(2, 9, 9, 3).permute(0, 3, 1, 2)
last = nn.Conv2d(3, 4, 3, 2, 1)(pixels)  # -> [2, 4, 5, 5] strided
kept = F.max_pool2d(nn.BatchNorm2d(4)(last), 2)  # -> [2, 4, 2, 2] strided
up = F.interpolate(h, scale_factor=2, mode="bilinear")  # -> [2, 4, 10, 10] contiguous
back = nn.ConvTranspose2d(args.width, 1, 4, 2, 1)(h)  # -> [2, 1, 10, 10]
dropped = F.dropout(h, args.rate)  # -> [2, 4, 5, 5] grad contiguous

head = nn.Sequential(nn.Flatten(), nn.LazyLinear(7))
scores = head(h)  # -> [2, 7]
learnt = head[1].weight  # -> [7, 100]

flowing = scores
for step in nn.ModuleList([nn.Linear(7, 6), nn.Linear(6, 5)]):
    flowing = step(flowing)
final = flowing.relu()  # -> [2, 5]

with torch.autocast("cpu"):
    low = conv(x.bfloat16())  # -> [2, 4, 5, 5] unknown-dtype

for module in nn.Sequential(conv, nn.BatchNorm2d(6), nn.ReLU()).modules():
    if isinstance(module, nn.modules.batchnorm._BatchNorm):
        scale = module.weight  # -> [6]


class Unreached(nn.Module):
    def __init__(self, bias, **options):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3, bias=bias)
        self.other = nn.Conv2d(8, 16, **options)
        self.norm = nn.BatchNorm2d(16)
        self.fc = nn.Linear(16, 5)

    def forward(self, x):
        x = self.conv(x)  # -> […, 8, ?, ?] float32
        x = self.norm(self.other(x))  # -> [?, 16, ?, ?]
        x = F.adaptive_avg_pool2d(x, 1)  # -> [?, 16, 1, 1]
        scores = self.fc(x.flatten(1))  # -> [?, 5] float32
        return scores.softmax(-1)


def unreached(x):
    scores = head[1](x)  # -> […, 7] float32 cpu grad
    return scores.exp()
