"""OpenCV's pictures: arrays of height, width and, unless they are grey, channels."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import Value
from torchpit.facts.shapes import Dims, unknown_dims
from torchpit.facts.tensors import Array
from torchpit.facts.values import Const, External
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.conversions import as_dims
from torchpit.models.numpy.converting import new_array, numpy_op

# The other flags, such as `IMREAD_UNCHANGED`, leave the channels and the dtype to the file.
_READ_AS: dict[Value, tuple[Dims, DType | None]] = {
    flag: read
    for number, names, read in [
        (0, "GRAYSCALE", ((), DType.uint8)),
        (1, "COLOR COLOR_BGR", ((3,), DType.uint8)),
        (2, "ANYDEPTH", ((), None)),
        (256, "COLOR_RGB", ((3,), DType.uint8)),
    ]
    for flag in (Const(number), *(External(f"cv2.IMREAD_{name}") for name in names.split()))
}
_CHANNELS_AFTER: dict[str, Dims] = {
    **dict.fromkeys(("2RGB", "2BGR", "2HSV", "2HLS", "2LAB", "2YCRCB"), (3,)),
    **dict.fromkeys(("2RGBA", "2BGRA"), (4,)),
    "2GRAY": (),
}


def _picture(
    call: LiveCall, size: Dims | None, channels: Dims | None, dtype: DType | None
) -> Value:
    shape = None if channels is None else (*(size or unknown_dims(2)), *channels)
    return new_array(call, shape, dtype)


@numpy_op("cv2.imread", "filename, flags=1")
@numpy_op("cv2.imdecode", "buf, flags")
def _read(a: Arguments) -> Value:
    return _picture(a.call, None, *_READ_AS.get(a["flags"], (None, None)))


def _source(a: Arguments) -> tuple[Dims | None, Dims | None, DType | None]:
    """Its size, the channels that a result has, and its dtype."""
    source = a.world.single(a["src"])
    if not isinstance(source, Array):
        return None, None, None
    dims, dtype = source.tensor.dims, source.tensor.facts.dtype
    if dims is None or len(dims) < 2:
        return None, None, dtype
    # OpenCV drops a last axis of size 1.
    is_ranked = all(isinstance(dim, int) for dim in dims[2:])
    return dims[:2], tuple(dim for dim in dims[2:] if dim != 1) if is_ranked else None, dtype


@numpy_op("cv2.cvtColor", "src, code")
def _convert_colours(a: Arguments) -> Value:
    (size, _, dtype), code = _source(a), a["code"]
    name = code.name.upper() if isinstance(code, External) else ""
    channels = next((c for end, c in _CHANNELS_AFTER.items() if name.endswith(end)), None)
    return _picture(a.call, size, channels, dtype)


def _asked_size(a: Arguments, _: Dims | None) -> Dims | None:
    """`dsize` is the width and the height."""
    size = as_dims(a.world, a["dsize"])
    return size[::-1] if size and len(size) == 2 and 0 not in size else None


def _redraws(
    names: str, signature: str, resize: Callable[[Arguments, Dims | None], Dims | None]
) -> None:
    @numpy_op(" ".join(f"cv2.{name}" for name in names.split()), f"src, {signature}*args, **kwargs")
    def redraw(a: Arguments) -> Value:
        size, channels, dtype = _source(a)
        # OpenCV 4 narrows 64-bit integers.
        return _picture(a.call, resize(a, size), channels, None if dtype is DType.int64 else dtype)


_redraws("resize", "dsize=None, ", _asked_size)
_redraws("warpAffine warpPerspective", "M, dsize, ", _asked_size)
_redraws("flip blur GaussianBlur medianBlur erode dilate", "", lambda _, size: size)
_redraws("rotate copyMakeBorder", "", lambda *_: None)
