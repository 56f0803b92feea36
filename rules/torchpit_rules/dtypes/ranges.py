"""What the rules on values out of range share."""

from __future__ import annotations

from torchpit.query import Site, sizes, tensors, values, wording
from torchpit.rulekit import Context, Evidence, Fix, Replace

# A failed kernel breaks whichever CUDA call comes next.
CUDA_FAILURE = r"device-side assert|CUDA error|cuda runtime error|cuDNN error|Assertion .* failed"
IN_SCATTER_KERNEL = ("idx_dim >= 0 && idx_dim < index_size", "indexValue >= 0 && indexValue <")


def has_assertion(crash: Evidence, *conditions: str) -> bool:
    lines = (*crash.crash.assertions, crash.message)
    return any(condition in line for line in lines for condition in conditions)


def show_range(low: sizes.Dim, high: sizes.Dim) -> str:
    return f"{wording.show_size(low)} to {wording.show_size(high)}"


def size_argument(layer: values.Instance | None, name: str) -> Site | None:
    """The outermost expression that passes a layer its size."""
    argument = sizes.layer_argument(layer, name)
    return argument and [*sizes.passing(argument)][-1].site


def enlarge(
    ctx: Context,
    argument: sizes.Argument,
    name: str,
    counts: tuple[sizes.Dim, sizes.Dim],
    ids: tensors.Facts,
    layer: values.Instance | None = None,
) -> tuple[Site, list[Fix]]:
    """Where to mark a count that is too small for `ids`. `counts` are the old and the new one."""
    old, needed = counts
    site, code, label = sizes.Resizing(ctx.trace, argument, old, [needed], ids.node, layer).change()
    if code is None:
        return site, []
    subject = label or f"`{name}`"
    title = f"Add 1 to {subject}" if code == f"{site.text} + 1" else f"Set {subject} to {code}"
    return site, [Fix(title, (Replace(site, code),))]


def is_one_hot_assertion(crash: Evidence) -> bool:
    code = " ".join(frame.code or "" for frame in crash.crash.frames[-2:])
    return "one_hot(" in code and has_assertion(crash, *IN_SCATTER_KERNEL)
