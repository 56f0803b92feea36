"""What the rules on values out of range share."""

from __future__ import annotations

from torchpit.rulekit import (
    Evidence,
    Fix,
    Replace,
    Site,
    dims,
    objects,
    sizes,
    syntax,
    visibility,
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


def size_argument(layer: objects.Instance | None, name: str, position: int) -> Site | None:
    """Where a layer's size is written. A parameter that only it reads leads to the caller."""
    call = layer.made_by if layer else None
    size = syntax.argument_of(call.site, name, position) if call else None
    while call and size and visibility.is_read_once(size):
        if (passed := sizes.passed_from(size, call)) is None:
            break
        size, call = passed
    return size


def enlarge(size: Site | None, name: str, old: dims.Dim, needed: dims.Dim) -> list[Fix]:
    if size is not None and syntax.is_literal(size) and isinstance(needed, int):
        return [Fix(f"Set `{name}` to {needed}", (Replace(size, str(needed)),))]
    if size is not None and dims.is_equal(needed, old + 1):
        return [Fix(f"Add 1 to `{name}`", (Replace(size, "{0} + 1", (size,)),))]
    return []


def is_one_hot_assertion(crash: Evidence) -> bool:
    code = " ".join(f"{frame.function} {frame.code}" for frame in crash.crash.frames[-2:]).lower()
    is_one_hot = "one_hot" in code or "onehot" in code
    return is_one_hot and has_assertion(crash, *IN_SCATTER_KERNEL)
