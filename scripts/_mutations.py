"""The bugs that can be put into a file, found from its syntax alone and without torchpit."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple

_SIZE_RULES = (
    "matmul-shape-mismatch conv-channel-mismatch broadcast-mismatch concat-shape-mismatch "
    "reshape-size-mismatch loss-shape-mismatch"
)
_SIZED_LAYERS = {
    "Linear": 2,  # so many of the first arguments are widths
    "LayerNorm": 1,
    **{f"{name}{rank}d": 2 for name in ("Conv", "ConvTranspose") for rank in (1, 2, 3)},
    **{f"BatchNorm{rank}d": 1 for rank in (1, 2, 3)},
}
_OPERATORS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


_Edits = list[tuple[slice, str]]  # in bytes. The first names the place.


class _File:
    def __init__(self, text: str) -> None:
        self._bytes = text.encode()
        self._starts = [0, *accumulate(map(len, self._bytes.splitlines(keepends=True)))]
        self.parents = {c: n for n in ast.walk(ast.parse(text)) for c in ast.iter_child_nodes(n)}

    def span(self, node: ast.expr | ast.stmt) -> slice:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self._starts[node.lineno - 1] + node.col_offset
        return slice(start, self._starts[node.end_lineno - 1] + node.end_col_offset)

    def code(self, node: ast.expr | ast.stmt) -> str:
        return self._bytes[self.span(node)].decode()

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_left(self._starts, offset)
        return line, offset - self._starts[line - 1]

    def edited(self, edits: _Edits) -> str:
        changed = bytearray(self._bytes)
        for span, code in sorted(edits, key=lambda edit: -edit[0].start):
            changed[span] = code.encode()
        return changed.decode()


_Mutator = Callable[[_File, ast.AST], Iterator[_Edits]]


def _callee(node: ast.AST | None) -> str:
    called = node.func if isinstance(node, ast.Call) else None
    return str(getattr(called, "attr", None) or getattr(called, "id", ""))


def _methods_after(file: _File, node: ast.AST) -> list[str]:
    """`["cpu", "numpy"]` for the `x` of `x.cpu().numpy()`."""
    names = []
    while isinstance(parent := file.parents[node], ast.Attribute | ast.Subscript | ast.Call):
        if node is not (parent.func if isinstance(parent, ast.Call) else parent.value):
            break
        names += [parent.attr] if isinstance(parent, ast.Attribute) else []
        node = parent
    return names


def _dropped(file: _File, node: ast.AST) -> Iterator[_Edits]:
    """A call of a method, less that call."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        parent, receiver = file.parents[node], node.func.value
        code = file.code(receiver)
        if isinstance(parent, ast.Expr):
            yield [(file.span(parent), "pass" + "\n" * file.code(parent).count("\n"))]
        else:
            is_atom = isinstance(receiver, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
            is_whole = is_atom and "\n" not in file.code(node)
            lost = file.code(node).count("\n") - code.count("\n")
            yield [(file.span(node), code if is_whole else f"({code}" + "\n" * lost + ")")]


def _dropping(*names: str, before: tuple[str, ...] = ()) -> _Mutator:
    def mutate(file: _File, node: ast.AST) -> Iterator[_Edits]:
        if _callee(node) in names and (not before or set(before) & {*_methods_after(file, node)}):
            yield from _dropped(file, node)

    return mutate


def _dropping_bare(name: str) -> _Mutator:
    """Only calls with no argument: neither `train(False)` nor `torch.detach(x)`."""

    def mutate(file: _File, node: ast.AST) -> Iterator[_Edits]:
        if isinstance(node, ast.Call) and _callee(node) == name and not node.args + node.keywords:
            yield from _dropped(file, node)

    return mutate


def _drop_move(file: _File, node: ast.AST) -> Iterator[_Edits]:
    if isinstance(node, ast.Call) and _callee(node) in ("to", "cuda"):
        target = ast.unparse(node.args[0]) if len(node.args) == 1 else ""
        if _callee(node) == "cuda" or re.search("device|cuda|gpu|rank", target, re.IGNORECASE):
            yield from _dropped(file, node)


def _drop_no_grad(file: _File, node: ast.AST) -> Iterator[_Edits]:
    if isinstance(node, ast.Call) and _callee(node) in ("no_grad", "inference_mode"):
        parent, span = file.parents[node], file.span(node)
        if isinstance(parent, ast.FunctionDef):
            yield [(slice(span.start - len("@"), span.stop), "")]
        elif isinstance(block := file.parents.get(parent), ast.With) and len(block.items) == 1:
            yield [(slice(file.span(block).start, span.stop), "if True")]


def _change_size(file: _File, node: ast.AST) -> Iterator[_Edits]:
    if isinstance(node, ast.Call) and _callee(node) in _SIZED_LAYERS:
        for size in node.args[: _SIZED_LAYERS[_callee(node)]]:
            if isinstance(size, ast.Constant) and type(size.value) is int:
                yield [(file.span(size), str(size.value * 2))]
            elif isinstance(size, ast.Name | ast.Attribute | ast.Subscript | ast.BinOp):
                yield [(file.span(size), f"2 * ({file.code(size)})")]


def _move_step(file: _File, node: ast.AST) -> Iterator[_Edits]:
    """Swaps a step with the `backward()` before it, or a scheduler's with its optimizer's."""
    block = getattr(node, "body", None)
    statements = [s for s in block if isinstance(s, ast.Expr)] if isinstance(block, list) else []
    last = None
    for statement in statements:
        code = file.code(statement)
        if _callee(statement.value) == "step" and last is not None:
            if _callee(last.value) == "backward" or "sched" in code:
                yield [(file.span(statement), file.code(last)), (file.span(last), code)]
        if _callee(statement.value) == "backward" or (
            _callee(statement.value) == "step" and "sched" not in code
        ):
            last = statement


def _make_in_place(file: _File, node: ast.AST) -> Iterator[_Edits]:
    """`x = x + f(x)` becomes `x += f(x)`, inside a `forward`."""
    if not isinstance(node, ast.Assign) or not isinstance(value := node.value, ast.BinOp):
        return
    function: ast.AST | None = node
    while function is not None and not isinstance(function, ast.FunctionDef):
        function = file.parents.get(function)
    name, operator = file.code(node.targets[0]), _OPERATORS.get(type(value.op))
    if function is None or "forward" not in function.name or not operator:
        return
    if isinstance(node.targets[0], ast.Name) and file.code(value.left) == name:
        yield [(file.span(node), f"{name} {operator}= ({file.code(value.right)})")]


def _plain_list(file: _File, node: ast.AST) -> Iterator[_Edits]:
    if isinstance(node, ast.Call) and _callee(node) == "ModuleList" and not node.keywords:
        if isinstance(file.parents[node], ast.Assign):
            yield [(file.span(node.func), "list")]


class Kind(NamedTuple):
    mutate: _Mutator
    rules: str  # those that name this bug, or what it leads to


KINDS = {
    "contiguous": Kind(_dropping("contiguous", before=("view",)), "view-non-contiguous"),
    "detach": Kind(
        _dropping_bare("detach"),
        "numpy-requires-grad backward-twice graph-carried-across-iterations graph-accumulated "
        "step-between-backwards inplace-modified-saved-tensor inplace-on-leaf non-leaf-optimized",
    ),
    "zero_grad": Kind(_dropping("zero_grad"), "missing-zero-grad"),
    "eval": Kind(_dropping_bare("eval"), "missing-eval"),
    "train": Kind(_dropping_bare("train"), "missing-train"),
    "no_grad": Kind(
        _drop_no_grad,
        "inference-with-grad numpy-requires-grad inplace-on-leaf graph-accumulated backward-twice "
        "graph-carried-across-iterations step-between-backwards inplace-modified-saved-tensor",
    ),
    "unscale_": Kind(_dropping("unscale_"), "clip-misplaced amp-misuse"),
    "cpu": Kind(_dropping("cpu", before=("numpy",)), "numpy-on-gpu"),
    "to": Kind(_drop_move, "device-mismatch"),
    "size": Kind(_change_size, _SIZE_RULES),
    "step": Kind(
        _move_step,
        "gradients-not-applied scheduler-order step-between-backwards clip-misplaced amp-misuse",
    ),
    "in-place": Kind(
        _make_in_place, "inplace-modified-saved-tensor inplace-on-leaf inplace-on-view"
    ),
    "ModuleList": Kind(_plain_list, "unregistered-parameter"),
}


class Place(NamedTuple):
    """A bug that can be made. The file's new text is built only when it is asked for."""

    kind: str
    line: int
    column: int
    apply: Callable[[], str]


def places_in(text: str) -> Iterator[Place]:
    """Raises `SyntaxError`."""
    file = _File(text)
    for node in file.parents:
        for name, kind in KINDS.items():
            for edits in kind.mutate(file, node):
                # Chained calls all start at one place, but no two end at one.
                yield Place(name, *file.position(edits[0][0].stop), partial(file.edited, edits))
