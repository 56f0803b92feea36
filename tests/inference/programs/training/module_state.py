import copy
import random
from collections import OrderedDict

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, depth, has_bias, options):
        super().__init__()
        self.options = options
        self.stem = nn.Linear(3, 4, bias=has_bias)
        self.skip = nn.Linear(4, 4) if has_bias else None
        self.blocks = nn.ModuleList([nn.Linear(4, 4) for _ in range(depth)])
        self.head = nn.Sequential(OrderedDict(act=nn.ReLU(), out=nn.Linear(4, 2)))
        self.register_buffer("steps", torch.zeros(1, dtype=torch.long))
        self.register_buffer("cache", None)
        if has_bias:
            self.gain = nn.Parameter(torch.ones(4))
        else:
            self.gain = nn.Parameter(torch.zeros(4))

    def forward(self, x):
        x = self.stem(x) * self.gain
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def init_weights(m):
    if m.__class__.__name__.find("Linear") != -1:
        nn.init.xavier_uniform_(m.weight)
        if m.bias is not None:
            m.bias.data.fill_(0)


x = torch.zeros(5, 3)
net = Net(random.randint(1, 3), random.random() > 0.5, random.choice([{}, []]))
net.apply(init_weights)
out = net(x)  # -> float32 [5, 2] cpu grad
net.cache = torch.zeros(2)
twin = copy.deepcopy(net).double()
gain = twin.gain  # -> float64 [4] grad leaf
cache = twin.cache  # -> float64
steps = twin.steps  # -> int64
original = net.gain  # -> float32

for p in net.parameters():
    p.requires_grad = False
frozen = net(x)  # -> [5, 2] no-grad
copied = twin(x.double())  # -> float64 grad
for name, p in net.named_parameters():
    if name.startswith("head.out."):
        p.requires_grad = True
head = net.head.out.weight  # -> grad
stem = net.stem.weight  # -> no-grad

plain = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 6))
listed = list(plain.parameters())
first = listed[0]  # -> [4, 3]
last = listed[-1]  # -> [6]
body = nn.Sequential(*list(plain.children())[:-1])(x)  # -> [5, 4]
by_name = dict(plain[1:].named_parameters())["2.weight"]  # -> [6, 4]
by_path = plain.get_submodule("2").bias  # -> [6]
plain.add_module("extra", nn.Linear(6, 7))
longer = plain(x)  # -> [5, 7]
plain.extra = nn.Linear(6, 8)
replaced = plain(x)  # -> [5, 8]
own = torch.zeros(len(list(plain.parameters(recurse=False))) + 1)  # -> [1]


class Block(nn.Sequential):
    def __init__(self):
        super().__init__()
        self.width = 9
        self.fc = nn.Linear(3, 9)


assigned = Block()(x)  # -> [5, 9]
table = nn.ModuleDict({"a": nn.Linear(3, 2)})
entry = table.a(x)  # -> [5, 2]
wrapped = nn.ParameterList([torch.zeros(2)]).double()[0]  # -> float64 grad

layer = nn.Linear(3, 4)
kept = []
layer.register_forward_hook(lambda module, args, output: kept.append(output))
watched = layer(x)  # -> [5, 4] grad
caught = kept[0]  # -> [5, 4]
handle = layer.register_forward_hook(lambda module, args, output: output.t())
hooked = layer(x)  # -> [4, 5]
direct = layer.forward(x)  # -> [5, 4]
handle.remove()
layer.register_forward_pre_hook(lambda module, args: args[0][:2])
shortened = layer(x)  # -> [2, 4]

normed = nn.utils.spectral_norm(nn.Linear(3, 4))(x)  # -> float32 [5, 4] grad
with torch.device("meta"):
    nowhere = torch.zeros(2)  # -> meta
here = torch.zeros(2)  # -> cpu
