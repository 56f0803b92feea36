"""Runs a program under real torch and compares its tensors with what the analysis claims."""

import ast
from collections import defaultdict
from typing import NamedTuple

import torch

from torchpit.check.observed import observations_in, tensor_in
from torchpit.facts.shapes import OpenShape, known_tail, settled
from torchpit.query.syntax import is_assigned
from torchpit.query.wording import shown_size


class Real(NamedTuple):
    shape: tuple
    dtype: str
    requires_grad: bool
    is_leaf: bool
    is_contiguous: bool


def real_facts(tensor):
    dtype = str(tensor.dtype).removeprefix("torch.")
    return Real(
        tuple(tensor.shape), dtype, tensor.requires_grad, tensor.is_leaf, tensor.is_contiguous()
    )


def assigned_names(target):
    return [n for n in ast.walk(target) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]


class _Recording(ast.NodeTransformer):
    """Adds a call of `_record_` after each assignment to a name."""

    def _records(self, targets):
        return [
            ast.parse(f"_record_(__file__, {name.lineno}, {name.id!r}, {name.id})").body[0]
            for target in targets
            for name in assigned_names(target)
        ]

    def visit_Assign(self, node):
        return [node, *self._records(node.targets)]

    def visit_AugAssign(self, node):
        return [node, *self._records([node.target])]

    def visit_AnnAssign(self, node):
        return [node, *self._records([node.target] if node.value else [])]

    def visit_For(self, node):
        self.generic_visit(node)
        node.body[:0] = self._records([node.target])
        return node


def with_recording(source, filename):
    return compile(_Recording().visit(ast.parse(source)), filename, "exec")


def run_recording(source, filename="main.py"):
    """For each (line, name), the facts of each tensor that was assigned there."""
    seen = defaultdict(list)

    def record(_, line, name, value):
        seen[line, name].append(real_facts(value) if isinstance(value, torch.Tensor) else None)

    torch.manual_seed(0)
    namespace = {"__name__": "__main__", "__file__": filename, "_record_": record}
    exec(with_recording(source, filename), namespace)
    return seen


def claims_in(traces, path):
    """For each (line, name), what the analysis says; None if it does not know it for a tensor."""
    return {
        (site.line, site.text): tensor_in(observations)
        for site, observations in observations_in(traces, path).items()
        if is_assigned(site)
    }


def contradictions(facts, real):
    """The facts that are claimed and false. Unknown is never wrong."""
    if real is None:
        return ["it is not a tensor"]
    shape = settled(facts.shape)
    sizes = [shown_size(dim) for dim in known_tail(shape)]
    has_room = len(sizes) <= len(real.shape)
    fits = has_room if isinstance(shape, OpenShape) else len(sizes) == len(real.shape)
    pairs = zip(reversed(sizes), reversed(real.shape), strict=False)
    wrong = []
    if not fits or any(isinstance(claimed, int) and claimed != size for claimed, size in pairs):
        wrong.append(f"shape {sizes} is really {list(real.shape)}")
    claimed = {
        "dtype": facts.dtype and facts.dtype.name,
        "requires_grad": facts.requires_grad,
        "is_leaf": facts.is_leaf,
        "is_contiguous": facts.is_contiguous,
    }
    return wrong + [
        f"{name} {value} is really {getattr(real, name)}"
        for name, value in claimed.items()
        if value is not None and value != getattr(real, name)
    ]
