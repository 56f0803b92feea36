import contextlib
import functools

import torch
from torch import nn

layer = nn.Linear(3, 2)


def padded(extra):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs).repeat(extra, 1)

        return wrapper

    return decorate


@padded(2)
@padded(3)
def block(rows, *, columns=3):
    return torch.zeros(rows, columns)


def counter():
    count = 0

    def step():
        nonlocal count
        count += 1
        return count

    return step


@contextlib.contextmanager
def quietly(module):
    with torch.no_grad():
        yield module


@torch.no_grad()
def predict(x):
    return layer(x)


def leaves_early(x):
    with torch.no_grad():
        return layer(x)


def windows(x, size):
    for start in range(0, 4, size):
        yield x[start : start + size]


stacked = block(1, columns=5)  # -> [6, 5]
step = counter()
step()
counted = torch.zeros(step(), step())  # -> [2, 3]
with quietly(layer) as same:
    inside = same(counted)  # -> [2, 2] no-grad
decorated = predict(counted)  # -> no-grad
returned = leaves_early(counted)  # -> no-grad
after = layer(counted)  # -> grad
partial = functools.partial(torch.zeros, 4, dtype=torch.int64)(5)  # -> int64 [4, 5]
first, *middle, last = [torch.zeros(n) for n in (1, 2, 3, 4)]  # -> [1]; [4]
joined = torch.cat(middle)  # -> [5]
for window in windows(partial, 2):  # -> [2, 5]
    window.sum()
mapped = next(map(lambda t: t.t(), [partial]))  # noqa: C417  # -> [5, 4]
by_name = {name: torch.zeros(len(name)) for name in ("a", "bcd")}["bcd"]  # -> [3]
