"""soundfile. Frames come first, and only a file with several channels has a second axis."""

from __future__ import annotations

from torchpit.facts.dims import unknown_size
from torchpit.facts.heap import Value
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import OpenShape
from torchpit.facts.values import NONE, TRUE, Unknown
from torchpit.models.kit.arguments import Arguments
from torchpit.models.numpy.converting import check_tensors_in, new_array, numpy_op
from torchpit.models.numpy.factories import asked_dtype


@numpy_op(
    "soundfile.read",
    "file, frames=-1, start=0, stop=None, dtype='float64', always_2d=False, fill_value=None",
)
def _read(a: Arguments) -> Value:
    frames = unknown_size("frames")
    shape = (
        (frames, unknown_size("channels")) if a["always_2d"] == TRUE else OpenShape(first=frames)
    )
    return Tuple([new_array(a.call, shape, asked_dtype(a, None)), Unknown("a sample rate", int)])


@numpy_op("soundfile.write", "file, data, *args, **kwargs")
def _write(a: Arguments) -> Value:
    check_tensors_in(a.call, a["data"])
    return NONE
