"""A model's summary as lines of text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count, islice

from torchpit.assists.summary import Layer, show_shapes

_HEADINGS = ("Layer", "Output", "Parameters")
_Row = tuple[str, str, str]


def table_of(
    model: Layer,
    tidy: Callable[[str], str] = str,
    width: Callable[[str], int] = len,
    most_rows: int | None = None,
) -> list[str]:
    """`tidy` makes text from the file safe to show, and `width` measures the result."""
    rows = [_HEADINGS, *(_all_rows(model) if most_rows is None else _few_rows(model, most_rows))]
    cells = [[tidy(cell) for cell in row] for row in rows]
    left, middle, right = (max(map(width, column)) for column in zip(*cells, strict=True))
    return [
        f"{layer}{' ' * (left - width(layer))}  {output}{' ' * (middle - width(output))}  "
        f"{parameters:>{right}}".rstrip()
        for layer, output, parameters in cells
    ]


def totals_of(model: Layer) -> str:
    """Such as `input [batch, 3] · 1,024 parameters, 16 trainable`."""
    inputs = show_shapes(model.inputs)
    parts = [f"input {inputs}"] if inputs.strip("[…], ") else []
    if model.parameters is None:
        return " · ".join([*parts, "number of parameters not known"])
    total = f"{model.parameters:,} parameter{'' if model.parameters == 1 else 's'}"
    if model.trainable not in (None, model.parameters):
        total += f", {model.trainable:,} trainable"
    return " · ".join([*parts, total])


def _all_rows(model: Layer, depth: int | None = None) -> Iterator[_Row]:
    def below(parent: Layer, indent: str, depth: int | None) -> Iterator[_Row]:
        for layer in parent.layers if depth != 0 else ():
            is_last = layer is parent.layers[-1]
            yield _row(layer, f"{indent}{'└ ' if is_last else '├ '}{_name(layer)}: ")
            yield from below(layer, indent + ("  " if is_last else "│ "), depth and depth - 1)

    yield _row(model, "")
    yield from below(model, "", depth)


def _few_rows(model: Layer, most: int) -> list[_Row]:
    """The deepest levels go first, and then the last rows."""
    total = sum(1 for _ in _all_rows(model))
    rows: list[_Row] = []
    for depth in count(1):
        deeper = list(islice(_all_rows(model, depth), most + 1))
        if len(deeper) == total <= most:
            return deeper
        if len(deeper) > most:
            rows = rows or deeper[: most - 1]
            break
        rows = deeper
    return [*rows, (f"… and {total - len(rows):,} more", "", "")]


def _name(layer: Layer) -> str:
    if layer.name is None:
        return "?"
    is_run = layer.name.isdecimal() and layer.repeats is not None and layer.repeats > 1
    return f"{layer.name}-{int(layer.name) + (layer.repeats or 0) - 1}" if is_run else layer.name


def _row(layer: Layer, prefix: str) -> _Row:
    times = "" if layer.repeats == 1 else f"{layer.repeats or '?'} × "
    outputs = [text for shapes in layer.outputs if (text := show_shapes(shapes)) not in ("", "[…]")]
    shown = outputs if len(outputs) <= 3 else [*outputs[:2], "…", outputs[-1]]
    parameters = "?" if layer.parameters is None else f"{layer.parameters:,}"
    return (
        f"{prefix}{times}{layer.kind or '?'}",
        " / ".join(shown) or ("?" if layer.outputs else ""),
        f"{times}{parameters}" if layer.parameters else parameters,
    )
