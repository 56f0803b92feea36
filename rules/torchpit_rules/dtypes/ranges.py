"""What the rules on values out of range share."""

from __future__ import annotations

from torchpit.rulekit import (
    Context,
    Evidence,
    Fix,
    Replace,
    Site,
    dims,
    objects,
    size_changes,
    tensors,
    wording,
)

# A failed kernel breaks whichever CUDA call comes next.
CUDA_FAILURE = r"device-side assert|CUDA error|cuda runtime error|cuDNN error|Assertion .* failed"
IN_SCATTER_KERNEL = ("idx_dim >= 0 && idx_dim < index_size", "indexValue >= 0 && indexValue <")


def has_assertion(crash: Evidence, *conditions: str) -> bool:
    lines = (*crash.crash.assertions, crash.message)
    return any(condition in line for line in lines for condition in conditions)


def show_range(low: dims.Dim, high: dims.Dim) -> str:
    return f"{wording.show_size(low)} to {wording.show_size(high)}"


def size_argument(layer: objects.Instance | None, name: str) -> Site | None:
    """The outermost expression that passes a layer its size."""
    argument = size_changes.layer_argument(layer, name)
    return argument and [*size_changes.passing(argument)][-1].site


def enlarge(
    ctx: Context,
    argument: size_changes.Argument,
    name: str,
    sizes: tuple[dims.Dim, dims.Dim],
    ids: tensors.Facts,
    layer: objects.Instance | None = None,
) -> tuple[Site, list[Fix]]:
    """Where to mark a count that is too small for `ids`. `sizes` are the old and the needed one."""
    old, needed = sizes
    site, code, label = size_changes.Resizing(
        ctx.trace, argument, old, [needed], ids.node, layer
    ).change()
    if code is None:
        return site, []
    subject = label or f"`{name}`"
    title = f"Add 1 to {subject}" if code == f"{site.text} + 1" else f"Set {subject} to {code}"
    return site, [Fix(title, (Replace(site, code),))]


def is_one_hot_assertion(crash: Evidence) -> bool:
    code = " ".join(f"{frame.function} {frame.code}" for frame in crash.crash.frames[-2:]).lower()
    is_one_hot = "one_hot" in code or "onehot" in code
    return is_one_hot and has_assertion(crash, *IN_SCATTER_KERNEL)
