"""Writes a random program, running each line under real torch, until one raises."""

import random
import re
import warnings
from contextlib import suppress

import torch

from tests.properties.statements import KINDS
from tests.support.analysis import IMPORTS
from tests.support.reality import real_facts

MOST_ELEMENTS = 600


class Program:
    def __init__(self, seed, length=16):
        self.random = random.Random(seed)
        self.lines, self.names, self.layers = [], {}, {}
        self.facts = {}  # (line, name) -> what the tensor was just after that line
        self.error = None  # the message of the last line
        self._slip_rate = self.random.choice([0, 0.03, 0.06])
        self._count = self._last_slip = 0
        torch.manual_seed(seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for line in IMPORTS.splitlines():
                self.run(line)
            for needs_grad in (True, self.random.random() < 0.5):
                shape = [
                    self.random.choice([1, 2, 3, 4, 4, 6]) for _ in range(self.random.randint(1, 4))
                ]
                self.run(f"{self.new_name()} = torch.rand({shape}, requires_grad={needs_grad})")
            while self.error is None and len(self.lines) < length + 5:
                self.run(self.random.choices(list(KINDS), KINDS.values())[0](self))

    @property
    def source(self):
        return "\n".join(self.lines) + "\n"

    def with_inputs_hidden(self, keeps_rank):
        """The same program, in which the first two tensors have sizes that cannot be seen."""

        def hidden(match):
            sizes = [f"unseen().size({axis})" for axis in range(len(match[2].split(",")))]
            return match[1] + (f"[{', '.join(sizes)}]" if keeps_rank else "unseen().shape")

        source = re.sub(r"(?m)^(t[12] = torch.rand\()\[(.*?)\]", hidden, self.source)
        return source.replace("unseen()", "torch.load('data.pt').float()")

    @property
    def tensors(self):
        return {
            name: value
            for name, value in self.names.items()
            if isinstance(value, torch.Tensor) and 0 < value.numel() <= MOST_ELEMENTS
            if value.dim() < 7
        }

    def run(self, line):
        self.lines.append(line)
        before = dict(self.names)
        try:
            exec(line, self.names)
        except Exception as error:
            self.error = str(error)
            return
        for name, value in self.names.items():
            if isinstance(value, torch.Tensor) and name not in before:
                with suppress(RuntimeError):  # an outdated view cannot say if it is a leaf
                    self.facts[len(self.lines), name] = real_facts(value)

    def slips(self):
        """Whether to get this detail wrong. A line has one such mistake at most."""
        is_wrong = self._last_slip < len(self.lines) and self.random.random() < self._slip_rate
        if is_wrong:
            self._last_slip = len(self.lines)
        return is_wrong

    def new_name(self, prefix="t"):
        self._count += 1
        return f"{prefix}{self._count}"

    def pick(self, needs_grad=False, avoid_leaves=False, is_early=False):
        """Recent tensors are likelier, so that graphs grow deep."""
        every = list(self.tensors.items())
        fitting = [
            (name, tensor)
            for name, tensor in every
            if tensor.requires_grad or not needs_grad
            if tensor.dim() or needs_grad or self.slips()
            if not (avoid_leaves and _is_part_of_leaf(tensor))
        ]
        if avoid_leaves and not fitting:
            self.run(f"{self.new_name()} = torch.rand(2, 3, requires_grad=True) * 2")
            return self.pick(avoid_leaves=True)
        fitting = fitting or every
        weights = [(1 + index) ** (-2 if is_early else 2) for index in range(len(fitting))]
        return self.random.choices(fitting, weights)[0]

    def layer(self, constructor):
        if constructor not in self.layers:
            self.layers[constructor] = self.new_name("layer")
            self.run(f"{self.layers[constructor]} = {constructor}")
        return self.layers[constructor]

    def optimizer(self):
        owners = ["[t1]", *[f"{name}.parameters()" for name in self.layers.values()] * 2]
        kind = self.random.choice(["SGD", "SGD", "Adam"])
        name = self.new_name("optimizer")
        self.run(f"{name} = torch.optim.{kind}({self.random.choice(owners)}, lr=0.1)")
        return name


def _is_part_of_leaf(tensor):
    base = tensor if tensor._base is None else tensor._base
    return base.requires_grad and base.is_leaf
