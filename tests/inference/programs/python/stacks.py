import argparse
from collections import OrderedDict
from itertools import pairwise

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int, default=6)
parser.add_argument("--depth", type=int, default=3)
parser.add_argument("--norm", action="store_true")
args = parser.parse_args([])


class Stack(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.listed = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))
        self.heads = nn.ModuleDict(
            {name: nn.Linear(sizes[-1], n) for name, n in [("a", 1), ("b", 2)]}
        )
        layers, arriving = [], sizes[-1]
        for _ in range(args.depth):
            layers.append(nn.Linear(arriving, args.width))
            if args.norm:
                layers.append(nn.LayerNorm(args.width))
            layers += [nn.ReLU()]
            arriving = args.width
        self.deep = nn.Sequential(*layers, nn.Linear(arriving, 2 * args.width))
        self.named = nn.Sequential(OrderedDict(one=nn.Linear(sizes[-1], 7), two=nn.Tanh()))

    def forward(self, x):
        for index, layer in enumerate(self.listed):
            x = layer(x) if index else layer(x).relu()
        listed = x  # -> [3, 9]
        head = self.heads["b"](listed)  # -> [3, 2]
        deep = self.deep(x)  # -> float32 [3, 12] grad
        named = self.named[:1](x) + self.named.one(x)  # -> [3, 7]
        return head, deep, named


Stack([4, 5, 9])(torch.zeros(3, 4))
