from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import nn


@dataclass
class Config:
    width: int = 8
    sizes: list = field(default_factory=lambda: [2, 3])

    def __post_init__(self):
        self.hidden = self.width * 2

    @property
    def doubled(self):
        return self.hidden * 2

    @classmethod
    def small(cls):
        return cls(width=2)


class Pair(NamedTuple):
    left: torch.Tensor
    right: torch.Tensor


class Base(nn.Module):
    scale = 2

    def __init__(self, config):
        super().__init__()
        self.first = nn.Linear(4, config.hidden)

    def forward(self, x):
        return self.first(x)

    @staticmethod
    def flip(x):
        return x.t()


class Widening:
    def forward(self, x):
        return super().forward(x).repeat(1, self.scale)


class Child(Widening, Base):
    def __init__(self, config):
        super().__init__(config)
        for index in range(2):
            setattr(self, f"extra{index}", nn.Linear(config.doubled, 5 + index))

    def forward(self, x):
        wide = super().forward(x)  # -> [3, 32]
        return Pair(self.extra0(wide), right=getattr(self, f"extra{1}")(wide))


class Narrow(nn.Linear):
    def __init__(self, width):
        super().__init__(width, width // 2, bias=False)


pair = Child(Config())(torch.zeros(3, 4))
left, right = pair  # -> [3, 5] grad; [3, 6]
flipped = Base.flip(pair.right)  # -> [6, 3]
sized = torch.zeros(*Config().sizes, Config.small().doubled)  # -> [2, 3, 8]
narrow = Narrow(8)(sized)  # -> [2, 3, 4]
options = SimpleNamespace(rows=7)
options.columns = options.rows + 1
table = torch.zeros(getattr(options, "columns", 1), getattr(options, "no", 2))  # -> [8, 2]
