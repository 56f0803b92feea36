"""`torch.einsum`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NoReturn

from torchpit.facts.assumptions import Assumptions
from torchpit.facts.dims import Dim, conflict, is_equal, is_greater, usually
from torchpit.facts.dtypes import DType
from torchpit.facts.faults.shapes import PatternDoesNotFit
from torchpit.facts.heap import Value
from torchpit.facts.layouts import Layout, strided, strides_in_order
from torchpit.facts.shapes import OpenShape, Shape
from torchpit.facts.tensors import Tensor
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import broadcast
from torchpit.models.kit.conversions import as_elements, as_tensor
from torchpit.models.kit.results import Saves, perhaps_view
from torchpit.models.kit.rows import Recipe, compute, op
from torchpit.models.torch.ops.products import agreed_dtype, common_dtype

Labels = Sequence[str]
ELLIPSIS = "..."
_TERM = re.compile(r"(?:[A-Za-z]|\.\.\.)*")


class Contraction:
    """Named axes of several tensors, of which those that the output lacks are summed."""

    def __init__(self, a: Arguments, pattern: str, terms: Sequence[Labels], output: Labels) -> None:
        self.a, self.pattern, self.terms, self.output = a, pattern, terms, output
        self.sizes: dict[str, Dim] = {}
        self.rests: list[Shape] = []  # what the ellipses stand for
        self.widths: list[dict[str, Dim]] = []
        if len(terms) != len(a.tensors):
            self.fail(f"it describes {len(terms)} tensors, but gets {len(a.tensors)}")
        for labels, tensor in zip(terms, a.tensors, strict=True):
            self._bind(labels, tensor)
        for label in output:
            if label != ELLIPSIS and label not in self.sizes:
                self.fail(f"the output has the axis `{label}`, which no input has")
            if output.count(label) > 1:
                self.fail(f"the output has the axis `{label}` twice")

    def fail(self, problem: str, defaults: Assumptions = ()) -> NoReturn:
        facts = tuple(tensor.facts for tensor in self.a.tensors)
        self.a.fail(PatternDoesNotFit(self.a.record, self.pattern, facts, problem), defaults)

    def _bind(self, labels: Labels, tensor: Tensor) -> None:
        named = [label for label in labels if label != ELLIPSIS]
        has_rest, shape = len(named) < len(labels), tensor.shape
        at = labels.index(ELLIPSIS) if has_rest else len(named)
        if isinstance(shape, OpenShape) and has_rest:
            dims = (*shape.first(at), *shape.last(len(named) - at))
            self.rests.append(OpenShape())
        else:
            dims = self.a.shape_of_rank(tensor, len(named))
            end = at + len(dims) - len(named)
            if end < at or (end > at and not has_rest):
                self.fail(f"`{' '.join(labels)}` names {len(named)} axes of {len(dims)}")
            self.rests.append(dims[at:end])
            dims = (*dims[:at], *dims[end:])
        self.widths.append(dict(zip(named, dims, strict=True)))
        for label, size in zip(named, dims, strict=True):
            known = self.sizes.setdefault(label, size)
            defaults = conflict(known, size)
            if defaults is not None and None not in (conflict(known, 1), conflict(size, 1)):
                self.fail(
                    f"the axis `{label}` is both {usually(known)} and {usually(size)}", defaults
                )
            if not is_equal(size, 1) and (is_equal(known, 1) or is_greater(size, 1)):
                self.sizes[label] = size

    def shape(self) -> Shape:
        rest = broadcast(self.a, self.rests)
        dims = tuple(self.sizes[label] for label in self.output if label != ELLIPSIS)
        if ELLIPSIS not in self.output:
            return dims
        at = self.output.index(ELLIPSIS)
        if isinstance(rest, OpenShape):
            return OpenShape(dims[at:]).starting_with(dims[:at])
        return (*dims[:at], *rest, *dims[at:])

    def _summed(self) -> list[Dim]:
        """The sizes over which two operands are multiplied as matrices."""
        if len(self.widths) != 2:
            return []
        left, right = self.widths
        shared = [label for label in left if label in right and label not in self.output]
        return [
            self.sizes[label]
            for label in shared
            if not is_equal(left[label], 1) and not is_equal(right[label], 1)
        ]

    def dtype(self) -> DType | None:
        a = self.a
        if len(self.terms) == 1:
            dtype = agreed_dtype(a)
            return dtype if dtype and dtype.category >= DType.float32.category else None
        is_plain = all(
            label in self.output or all(label in own for own in self.widths) for label in self.sizes
        )
        if is_plain and any(is_greater(usually(size), 1) for size in self._summed()):
            return common_dtype(a)
        dtype = agreed_dtype(a)
        return dtype if dtype and dtype.category >= DType.float32.category else None

    def layout(self, shape: Shape) -> Layout:
        """A batch of matrices with its axes permuted: those of both operands, then of each."""
        if isinstance(shape, tuple) and len(shape) < 2 and len(self.terms) > 1:
            return Layout()
        if not self._summed() or isinstance(shape, OpenShape) or any(self.rests):
            raise Undecided
        self.a.uses_presumed_layout |= not any(is_greater(size, 1) for size in self._summed())
        output = [label for label in self.output if label != ELLIPSIS]
        left, right = (
            {output.index(label) for label in output if not is_equal(own.get(label, 1), 1)}
            for own in self.widths
        )
        rows, columns = sorted(left - right), [i for i in range(len(shape)) if i not in left]
        if rows and columns and columns[0] < rows[-1]:
            # Which comes first then depends on which sizes are 1.
            self.a.uses_presumed_layout |= not all(isinstance(size, int) for size in shape)
        if rows and columns and columns[-1] < rows[0]:
            rows, columns = columns, rows
        batch = [axis for axis in range(len(shape)) if axis not in rows + columns]
        return strided(shape, strides_in_order(shape, [*batch, *rows, *columns]))

    def result(self) -> Tensor:
        holds = True if len(self.terms) > 1 else None
        recipe = Recipe(
            lambda _: self.shape(),
            lambda _: self.dtype(),
            lambda _, shape: self.layout(shape),
            lambda _: Saves(private=holds),
            choices.shared_device,
        )
        result = compute(self.a, "einsum", recipe)
        return result if holds else perhaps_view(self.a.call, result, self.a.input)


def take_operands(a: Arguments, values: Sequence[Value]) -> None:
    a.operands = [(a.parameters[-1], as_tensor(a.call, value)) for value in values]


def _labels(term: str) -> list[str]:
    if not _TERM.fullmatch(term) or term.count(ELLIPSIS) > 1:
        raise Undecided
    return re.findall(r"\.\.\.|\w", term)


def _einsum(a: Arguments) -> Value:
    equation, values = a.constant("equation"), as_elements(a.world, a["operands"])
    if not isinstance(equation, str) or not values:
        raise Undecided
    inputs, arrow, written = equation.replace(" ", "").partition("->")
    terms = [_labels(term) for term in inputs.split(",")]
    if len(values) == 1 and not isinstance(values[0], Tensor):
        values = as_elements(a.world, values[0])  # the operands may come as one list
        if not values:
            raise Undecided
    take_operands(a, values)
    every = [label for labels in terms for label in labels if label != ELLIPSIS]
    implied = [ELLIPSIS, *sorted(label for label in every if every.count(label) == 1)]
    return Contraction(a, equation, terms, _labels(written) if arrow else implied).result()


op("torch.einsum", "equation, *operands:L", _einsum)
