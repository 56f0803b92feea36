"""torchaudio's loading and common transforms. Time is the last axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.calls import Call
from torchpit.facts.devices import CPU
from torchpit.facts.dims import unknown_size
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import HeapObject, Value
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import Dims, OpenShape, known_tail, unknown_dims
from torchpit.facts.values import NONE, TRUE, Unknown
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.classes import MODULE
from torchpit.models.kit.conversions import as_tensor
from torchpit.models.kit.registry import function, library_class, method
from torchpit.models.kit.results import SAVES_UNKNOWN, new_leaf, new_result
from torchpit.models.kit.rows import attempt, handler_for, takes
from torchpit.models.kit.unseen import opaque_result

NewAxes: TypeAlias = Callable[[Arguments], Dims]  # that take the place of time
_OPTIONS = "<options>"


@function("torchaudio.load")
@takes("uri, frame_offset=0, num_frames=-1, normalize=True, channels_first=True, *args, **kwargs")
def _load(a: Arguments) -> Value:
    """Mono audio has an axis of channels too. Before 2.9, `normalize=False` could give integers."""
    dims = unknown_size("channels"), unknown_size("frames")
    shape = attempt(lambda: dims if a.flag("channels_first") else dims[::-1], unknown_dims(2))
    dtype = DType.float32 if a["normalize"] == TRUE else None
    waveform = new_leaf(a.call, shape, dtype, CPU, layout=None)
    return Tuple([waveform, Unknown("a sample rate", int)])


def _transformed(a: Arguments, new_axes: NewAxes | None) -> Value:
    audio = as_tensor(a.call, a["waveform"])
    shape, facts = audio.shape, audio.facts
    if new_axes is not None:
        dims = (*known_tail(shape)[:-1], *new_axes(a))
        shape = OpenShape(dims) if isinstance(shape, OpenShape) else dims
    # Half precision and autocast may change the dtype, and `power=None` gives complex numbers.
    is_real = attempt(lambda: "power" not in a.values or a.given("power"), False)
    keeps_dtype = is_real and facts.dtype is DType.float32 and a.world.is_on("autocast") is False
    dtype = facts.dtype if keeps_dtype else None
    return new_result(
        a.call, "transform", shape, dtype, facts.device, None, inputs=[audio], saves=SAVES_UNKNOWN
    )


def _transform(names: str, signature: str, new_axes: NewAxes | None) -> None:
    """Its buffers, such as a window, are not described."""
    handler = handler_for(
        f"waveform, {signature}*args, **kwargs", lambda a: _transformed(a, new_axes)
    )

    def initialise(call: LiveCall) -> Value:
        if isinstance(transform := call.args[0], Instance):
            options = HeapObject({"call": call.forwarded(*call.args[1:]).record})
            call.world.heap.write(transform, _OPTIONS, options)
            call.world.heap.write(transform, "training", TRUE)
        return NONE

    def forward(call: LiveCall) -> Value:
        transform = call.args[0]
        options = transform.get(_OPTIONS) if isinstance(transform, Instance) else NONE
        if not isinstance(options, HeapObject) or len(call.args) != 2:
            return opaque_result(call, "a transform that is not followed")
        made: Call = options.slots["call"]
        inner = call.with_args(call.args[1], *made.args, **made.kwargs)
        inner.has_unknown_args = made.has_unknown_args
        return handler(inner)

    for name in names.split():
        cls = library_class(f"torchaudio.transforms.{name}", MODULE)
        cls.has_unknown_base = True
        method(cls, "__init__")(initialise)
        method(cls, "forward")(forward)


def _frequencies(a: Arguments) -> Dims:
    is_halved = attempt(lambda: a.flag("onesided"), False)
    return a.dim("n_fft") // 2 + 1 if is_halved else unknown_size(), unknown_size()


_transform(
    "Spectrogram",
    "n_fft=400, win_length=None, hop_length=None, pad=0, window_fn=None, power=2.0, "
    "normalized=False, wkwargs=None, center=True, pad_mode=None, onesided=True, ",
    _frequencies,
)
_transform(
    "MelSpectrogram",
    "sample_rate=0, n_fft=400, win_length=None, hop_length=None, f_min=0, f_max=None, pad=0, "
    "n_mels=128, ",
    lambda a: (a.dim("n_mels"), unknown_size()),
)
_transform("MFCC", "sample_rate=0, n_mfcc=40, ", lambda a: (a.dim("n_mfcc"), unknown_size()))
_transform("Resample", "", lambda _: (unknown_size(),))
_transform("AmplitudeToDB FrequencyMasking TimeMasking", "", None)
function("torchaudio.functional.resample")(
    takes("waveform, *args, **kwargs")(lambda a: _transformed(a, lambda _: (unknown_size(),)))
)
