"""A reshape keeps an axis only if as many elements lie before it, and after it, as did before."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.query import Site, counts, dataflow, events, sizes, symbols, syntax, wording
from torchpit.rulekit import Context, Fix, Replace, Rule, Severity

rule = Rule("view-as-transpose", severity=Severity.WARNING)

_ORDERLESS = ("rand", "randn", "randint", "empty", "zeros", "ones", "full", "arange")


class _Move(NamedTuple):
    old: int
    new: int


@rule.on(events.Reshape)
def in_source(reshape: events.Reshape, ctx: Context) -> None:
    before, after = reshape.before, reshape.after
    # An axis with the same sizes on one side of it has stayed in its place.
    moves = [
        _Move(old, new)
        for new, size in enumerate(after)
        if after.count(size) == before.count(size) == 1
        if before[(old := before.index(size)) + 1 :] != after[new + 1 :]
        if before[:old] != after[:new]
    ]
    written = _written_sizes(reshape.site) if moves else []
    if not moves or len(written) != len(after) or _has_no_order(reshape) or _is_skewed(reshape):
        return
    moves = [
        move
        for move in moves
        if _is_same_axis(after[move.new], written[move.new]) and _changes_place(before, after, move)
        if not _is_ambiguous(before, after, written, move)
    ]
    if not moves:
        return
    shapes = wording.show_shape(before), wording.show_shape(after)
    size = written[moves[0].new]
    axis = f"the axis of size `{size.brief}`"
    if syntax.integer_in(size) == -1:
        axis = f"axis {moves[0].old}"
    ctx.report(
        reshape.site,
        f"`{reshape.site.callee}` moves no elements, so from {shapes[0]} to {shapes[1]} it mixes "
        f"{axis} with others: that takes a transpose",
        fixes=_fixes(reshape, written, moves),
    )


def _written_sizes(call: Site) -> list[Site]:
    listed = syntax.positional_arguments(call) if call.callee in ("view", "reshape") else None
    if listed and symbols.function_called(call):
        listed = listed[1:]
    return (listed and syntax.elements_of(listed[0])) or listed or []


def _is_skewed(reshape: events.Reshape) -> bool:
    """Relative attention shifts each row by one, with a column of padding and such a view."""
    made = dataflow.producer(reshape.source.node)
    fills = (dataflow.producer(part).op for part in made.inputs)
    return made.op == "pad" or (made.op == "cat" and any("zeros" in op for op in fills))


def _has_no_order(reshape: events.Reshape) -> bool:
    """Weights learn whichever order they are read in."""
    made = dataflow.producer(reshape.source.node)
    if made.leaf is not None and made.leaf.is_parameter:
        return True
    is_here = made.call is not None and made.call.scope is reshape.call.scope
    return is_here and made.op.removeprefix("new_").removesuffix("_like") in _ORDERLESS


def _is_same_axis(size: sizes.Dim, written: Site) -> bool:
    """Two equal numbers may be two things, unless one was read from a shape."""
    if sizes.number(size) == 1:
        return False
    return not isinstance(size, int) or sizes.is_measured(written)


def _is_ambiguous(before: sizes.Dims, after: sizes.Dims, written: list[Site], move: _Move) -> bool:
    """Whether the sizes fail to say which axis is which."""
    size = after[move.new]
    # A square matrix loses its diagonal through [n-1, n] and [n, n-1].
    others = (one for one in before if one != size and not isinstance(one, int))
    if any(isinstance(one - size, int) for one in others):
        return True
    if _may_be_square(before, after, written, move):
        return True
    # An unknown size may be the 1 that it replaces, unless it is known by a name as something else.
    if any(
        old == 1 and sizes.number(new) is None and new not in before
        for old, new, site in zip(before[: move.old], after[: move.new], written, strict=False)
        if wording.shown_size(new) is None or sizes.is_measured(site)
    ):
        return True
    # A size that was computed and is 1 here may be the same one that is unknown there. So may
    # any number that was read from another tensor, if the unknown one is a multiple of it.
    pairs = zip(before, after[: move.new], written, strict=False)
    return any(
        (new == 1 and not isinstance(old, int) and syntax.integer_in(site) is None)
        or (_may_be_same_number(old, new) and sizes.is_measured(site))
        for old, new, site in pairs
    )


def _may_be_square(before: sizes.Dims, after: sizes.Dims, written: list[Site], move: _Move) -> bool:
    """From [batch, n, ?] to [-1, n] only merges the first two axes, if the last is `n` too."""
    place = len(before) - len(after) + move.new
    if place <= move.old or before[place + 1 :] != after[move.new + 1 :]:
        return False
    is_from_data = sizes.number(after[move.new]) is None and sizes.is_measured(written[move.new])
    return is_from_data and wording.shown_size(before[place]) is None and before[place] not in after


def _may_be_same_number(old: sizes.Dim, new: sizes.Dim) -> bool:
    if sizes.number(old) is not None or sizes.number(new) is None:
        return False
    return _count((old,)).over(_count((new,))).factor == 1


def _count(dims: sizes.Dims) -> counts.Count:
    return counts.product(map(counts.of_size, dims))


def _changes_place(before: sizes.Dims, after: sizes.Dims, move: _Move) -> bool:
    """Whether the sizes before it gain or lose a factor that those after it lose or gain."""
    if _count(before[move.old + 1 :]).is_near(_count(after[move.new + 1 :]), 1.5):
        return False
    old, new = before[: move.old], after[: move.new]
    shorter, longer = (old, new) if _is_multiple(new, old) else (new, old)
    if not _is_multiple(longer, shorter):
        return False
    # A size with no name may well be 1, and so may one that a `-1` swallows.
    extra = [size for size in longer if size not in shorter]
    return not any(map(_may_be_one, extra)) or all(size in after for size in extra)


def _is_multiple(longer: sizes.Dims, shorter: sizes.Dims) -> bool:
    ratio = _count(longer).over(_count(shorter))
    if not ratio.powers:
        return ratio.factor >= 2
    return ratio.factor >= 1 and all(power > 0 for _, power in ratio.powers)


def _may_be_one(size: sizes.Dim) -> bool:
    return size != 1 and (wording.shown_size(size) is None or sizes.number(size) == 1)


def _fixes(reshape: events.Reshape, written: list[Site], moves: list[_Move]) -> list[Fix]:
    """The result stays contiguous, as a later `view` may need that."""
    site, before, after = reshape.site, reshape.before, reshape.after
    if site.receiver is None or symbols.function_called(site):
        return []
    parts, fields = (site.receiver, *written), [f"{{{i + 1}}}" for i in range(len(written))]
    (old, new), code = moves[0], None
    if len(set(before)) == len(before) == len(after) and set(before) == set(after):
        code = f"permute({', '.join(str(before.index(size)) for size in after)}).contiguous()"
    elif not moves[1:]:
        for axis in range(new):
            if _count(after[:axis]).is_near(_count(before[:old]), 1):
                listed = ", ".join(
                    [*fields[:axis], fields[new], *fields[axis:new], *fields[new + 1 :]]
                )
                code = f"{site.callee}({listed}).{_moving(axis, new)}.contiguous()"
        for axis in range(old):
            if _count(before[:axis]).is_near(_count(after[:new]), 1):
                code = f"{_moving(old, axis)}.contiguous().{site.callee}({', '.join(fields)})"
    return [Fix("Transpose the axes", (Replace(site, f"{{0}}.{code}", parts),))] if code else []


def _moving(old: int, new: int) -> str:
    is_swap = abs(old - new) == 1
    return f"transpose({min(old, new)}, {max(old, new)})" if is_swap else f"movedim({old}, {new})"
