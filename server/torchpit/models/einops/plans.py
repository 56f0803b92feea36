"""Fits a pattern to a tensor, then runs the torch ops that einops itself runs."""

from __future__ import annotations

from typing import NoReturn

from torchpit.facts.assumptions import Assumptions
from torchpit.facts.dims import (
    Dim,
    conflict,
    divide_exactly,
    product,
    settings_behind,
    unknown_size,
    usually,
)
from torchpit.facts.faults.shapes import PatternDoesNotFit
from torchpit.facts.heap import Value
from torchpit.facts.shapes import Dims, OpenShape, known_tail
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Const
from torchpit.models.einops.parsing import Group, names_in, parse
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.conversions import size_tuple
from torchpit.models.kit.results import new_result
from torchpit.models.torch.ops.einsum import ELLIPSIS

_METHODS = {"min": "amin", "max": "amax", "sum": "sum", "mean": "mean", "any": "any", "all": "all"}


class Plan:
    """`operation` is "rearrange", "repeat" or a reduction."""

    def __init__(
        self, a: Arguments, tensor: Tensor, text: str, operation: str, given: dict[str, Dim]
    ) -> None:
        self.a, self.tensor, self.text, self.operation = a, tensor, text, operation
        self.pattern = parse(text)
        self.left, self.right = self.pattern.left, self.pattern.right
        self.sizes: dict[str, Dim] = {**given, **self.pattern.numbers}
        self._check_names()

    def _fail(self, problem: str, defaults: Assumptions = ()) -> NoReturn:
        fault = PatternDoesNotFit(self.a.record, self.text, (self.tensor.facts,), problem)
        self.a.fail(fault, defaults)

    def _check_names(self) -> None:
        left, right = names_in(self.left), names_in(self.right)
        for name in (*left, *right, *self.sizes):
            shown = name.rstrip("'")
            if left.count(name) > 1 or right.count(name) > 1:
                self._fail(f"one side has the axis `{shown}` twice")
            if name not in left and name not in right:
                self._fail(f"it has no axis `{shown}`")
            if name not in right and self.operation in ("rearrange", "repeat"):
                self._fail(f"the axis `{shown}` is only on the left")
            if name not in left and self.operation != "repeat":
                self._fail(f"the axis `{shown}` is only on the right")
            if name not in left and name not in self.sizes:
                self._fail(f"the new axis `{shown}` has no size")

    def _bind(self, group: Group, size: Dim) -> None:
        missing = [name for name in group if name not in self.sizes]
        rest = product(self.sizes[name] for name in group if name in self.sizes)
        shown = " ".join(name.rstrip("'") for name in group) or "1"
        if len(missing) > 1:
            self._fail(f"the sizes in `({shown})` are not given")
        total, part = usually(size), usually(rest)
        if not missing:
            defaults = conflict(size, rest)
            if defaults is not None:
                self._fail(f"`{shown}` should be {part}, but is {total}", defaults)
            return
        if isinstance(total, int) and isinstance(part, int) and part > 0 and total % part:
            problem = f"`({shown})` is {total}, which {part} does not divide"
            self._fail(problem, settings_behind(size, rest))
        self.sizes[missing[0]] = divide_exactly(size, rest) or size // rest

    def run(self) -> Value:
        has_rest = (ELLIPSIS,) in self.left
        count, shape = len(self.left) - has_rest, self.tensor.shape
        if isinstance(shape, OpenShape) and has_rest:
            return self._of_open_shape(shape)
        dims = known_tail(shape)
        if len(dims) <= count:
            dims = self.a.shape_of_rank(self.tensor, count)
        if len(dims) < count or (len(dims) > count and not has_rest):
            self._fail(f"it names {count} axes, but the tensor has {len(dims)}")
        self._spell_out_rest([f"{ELLIPSIS}{i}" for i in range(len(dims) - count)])
        for group, size in zip(self.left, dims, strict=True):
            self._bind(group, size)
        return self._as_torch_ops()

    def _spell_out_rest(self, rest: list[str]) -> None:
        def spelt(group: Group, is_merged: bool) -> list[Group]:
            if ELLIPSIS not in group:
                return [group]
            at = group.index(ELLIPSIS)
            return [(*group[:at], *rest, *group[at + 1 :])] if is_merged else [(n,) for n in rest]

        self.left = [new for group in self.left for new in spelt(group, False)]
        self.right = [new for g in self.right for new in spelt(g, self.pattern.is_rest_merged)]

    def _sizes_of(self, groups: list[Group]) -> Dims:
        return tuple(product(self.sizes[name] for name in group) for group in groups)

    def _as_torch_ops(self) -> Value:
        left, right = names_in(self.left), names_in(self.right)
        value: Value = self.tensor

        def then(method: str, *args: Value) -> Value:
            return self.a.call.run_method(value, method, *args)

        if self.tensor.dims is None or any(len(group) != 1 for group in self.left):
            value = then("reshape", size_tuple(tuple(self.sizes[name] for name in left)))
        kept = [left.index(name) for name in right if name in left]
        order = (*kept, *(axis for axis, name in enumerate(left) if name not in right))
        if order != tuple(range(len(left))):
            value = then("permute", size_tuple(order))
        reduced = tuple(range(len(kept), len(left)))
        if self.operation == "prod":
            for axis in reversed(reduced):
                value = then("prod", Const(axis))
        elif reduced:
            if self.operation not in _METHODS:
                raise Undecided
            value = then(_METHODS[self.operation], size_tuple(reduced))
        if len(kept) < len(right):
            for axis in (axis for axis, name in enumerate(right) if name not in left):
                value = then("unsqueeze", Const(axis))
            value = then(
                "expand", size_tuple(tuple(-1 if n in left else self.sizes[n] for n in right))
            )
        if any(len(group) != 1 for group in self.right):
            value = then("reshape", size_tuple(self._sizes_of(self.right)))
        return value

    def _of_open_shape(self, shape: OpenShape) -> Value:
        at = self.left.index((ELLIPSIS,))
        dims = (*shape.first(at), unknown_size(), *shape.last(len(self.left) - at - 1))
        for group, size in zip(self.left, dims, strict=True):
            self._bind(group, size)
        sizes = self._sizes_of(self.right)
        result: Dims | OpenShape = sizes
        if (ELLIPSIS,) in self.right and not self.pattern.is_rest_merged:
            at = self.right.index((ELLIPSIS,))
            result = OpenShape(sizes[at + 1 :]).starting_with(sizes[:at])
        facts = self.tensor.facts
        if self.operation in ("any", "all"):
            raise Undecided
        dtype = facts.dtype if self.operation in ("rearrange", "repeat") else None
        call = self.a.call
        return new_result(
            call, self.operation, result, dtype, facts.device, None, inputs=[self.tensor]
        )
