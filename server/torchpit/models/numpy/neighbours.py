"""Packages that make or take arrays: matplotlib, OpenCV and scikit-learn."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, unknown_size
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import List, Many, Tuple
from torchpit.facts.shapes import unknown_dims
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import Const, External, Unknown
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.conversions import as_dims, as_elements
from torchpit.models.kit.registry import function, getter, method
from torchpit.models.numpy.converting import check_tensors_in, new_array, numpy_op
from torchpit.models.torch.data.datasets import any_index

# One set of axes, or a grid of them.
_AXES = Class("Axes")
_PLOTS = ("plot", "scatter", "imshow", "matshow", "hist", "bar", "semilogy", "semilogx", "loglog")


def _plot(call: LiveCall) -> Value:
    for value in call.args:
        check_tensors_in(call, value)
    return Unknown("what a plot drew")


_METRICS = (
    "accuracy_score balanced_accuracy_score f1_score precision_score recall_score roc_auc_score "
    "roc_curve confusion_matrix classification_report mean_squared_error mean_absolute_error "
    "r2_score"
)


@function(" ".join(f"sklearn.metrics.{name}" for name in _METRICS.split()))
def _metric(call: LiveCall) -> Value:
    for value in call.args[:2]:
        check_tensors_in(call, value)
    return Unknown("a metric")


def _axes(call: LiveCall) -> Value:
    return Instance(_AXES, call.record)


function(" ".join(f"matplotlib.pyplot.{name}" for name in _PLOTS))(_plot)
function("matplotlib.pyplot.subplot matplotlib.pyplot.gca")(_axes)
function("matplotlib.pyplot.subplots")(lambda call: Tuple([Unknown("a figure"), _axes(call)]))
method(_AXES, " ".join(_PLOTS))(_plot)
method(_AXES, "__getitem__ ravel flatten twinx")(_axes)
getter(_AXES, "flat")(_axes)
method(_AXES, "__iter__")(
    lambda call: Tuple([Many((_axes(call),), (_axes(call),), unknown_size())])
)
method(_AXES, "__getattr__")(lambda _: External("matplotlib.axes.Axes.member"))

_CHANNELS_READ: dict[Value, tuple[Dim, ...]] = {
    External("cv2.IMREAD_COLOR"): (3,),
    Const(1): (3,),
    External("cv2.IMREAD_GRAYSCALE"): (),
    Const(0): (),
}
_CHANNELS_AFTER = {"2RGB": (3,), "2BGR": (3,), "2HSV": (3,), "2GRAY": (), "2RGBA": (4,)}


@numpy_op("cv2.imread", "filename, flags=1")
def _read_image(a: Arguments) -> Value:
    if a["flags"] not in _CHANNELS_READ:
        raise Undecided
    return new_array(a.call, (*unknown_dims(2), *_CHANNELS_READ[a["flags"]]), DType.uint8)


def _picture(a: Arguments) -> tuple[tuple[Dim, ...] | None, DType | None]:
    source = a.world.single(a["src"])
    if not isinstance(source, Array):
        return None, None
    return source.tensor.dims, source.tensor.facts.dtype


@numpy_op("cv2.cvtColor", "src, code")
def _convert_colours(a: Arguments) -> Value:
    (dims, dtype), code = _picture(a), a["code"]
    name = code.name if isinstance(code, External) else ""
    channels = next((c for end, c in _CHANNELS_AFTER.items() if name.endswith(end)), None)
    size = dims[:2] if dims and len(dims) >= 2 else unknown_dims(2)
    return new_array(a.call, None if channels is None else (*size, *channels), dtype)


@numpy_op("cv2.resize", "src, dsize, *, fx=0, fy=0, interpolation=None")
def _resize(a: Arguments) -> Value:
    dims, dtype = _picture(a)
    size = as_dims(a.world, a["dsize"])
    size = size[::-1] if size and len(size) == 2 and 0 not in size else unknown_dims(2)
    # OpenCV drops a last axis of size 1.
    is_ranked = dims is not None and all(isinstance(dim, int) for dim in dims[2:])
    shape = (*size, *(dim for dim in dims[2:] if dim != 1)) if dims and is_ranked else None
    return new_array(a.call, shape, dtype)


@numpy_op("sklearn.model_selection.train_test_split", "*arrays, **options")
def _split(a: Arguments) -> Value:
    sizes = unknown_dims(2)

    def part(whole: Value, size: Dim) -> Value:
        whole = a.world.single(whole)
        if isinstance(whole, Tensor):
            picks = List([Many((any_index(),), (any_index(),), size)])
            return a.call.machine.item(whole, picks, a.call)
        if not isinstance(whole, Array):
            return Unknown("a part of the data")
        dims, dtype = whole.tensor.dims, whole.tensor.facts.dtype
        return new_array(a.call, dims and (size, *dims[1:]), dtype, None, [whole])

    return List(part(v, size) for v in as_elements(a.world, a["arrays"]) or () for size in sizes)
