"""Batch, instance, group, layer and local response norms."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from torchpit.engine.live_calls import Handler
from torchpit.facts.assumptions import LAST_BATCH
from torchpit.facts.conditions import negate
from torchpit.facts.dims import (
    Dim,
    is_equal,
    is_greater,
    product,
    settings_behind,
    unknown_size,
    usually,
)
from torchpit.facts.dtypes import DType
from torchpit.facts.events.core import Event
from torchpit.facts.faults.layers import SingleValuePerChannel
from torchpit.facts.faults.operands import DTypesDiffer
from torchpit.facts.heap import Value
from torchpit.facts.layouts import Layout
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import Dims, OpenShape, Shape, known_tail
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, TRUE, boolean, integer
from torchpit.models.kit import choices, printed
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.registry import lookup, native
from torchpit.models.kit.results import SAVES_NOTHING, SAVES_UNKNOWN, Saves
from torchpit.models.kit.rows import Recipe, attempt, compute, op, takes
from torchpit.models.torch.nn.layers import (
    FACTORY,
    add_buffer,
    add_parameter,
    attribute,
    base_layer,
    layer,
    through,
)
from torchpit.models.torch.nn.lazy import lazy_layer
from torchpit.models.torch.nn.operands import (
    HALF_DTYPES,
    in_format,
    in_last_batch,
    is_channels_last,
    may_autocast,
    note_mode,
    optional_flag,
    optional_tensor,
    require_features,
    sizes_of,
    uncopied,
    wide_dtype,
    wide_float_dtype,
)


def _statistics(a: Arguments) -> Tensor | None:
    """A tensor with one value for each channel, if the op has any."""
    return optional_tensor(a, "weight") or optional_tensor(a, "running_mean")


def _dtype(a: Arguments) -> DType | None:
    """Half-precision inputs may meet float32 weights."""
    own, weight = a.input.facts.dtype, _statistics(a)
    a.note_check(DTypesDiffer, own and (weight is None or own is weight.facts.dtype))
    if weight is not None:
        printed.check_dtypes(a, a.input, weight)
    if weight is None or weight.facts.dtype is None or may_autocast(a):
        return wide_dtype(a)
    is_mixed = own in HALF_DTYPES and weight.facts.dtype is DType.float32
    if own not in (None, weight.facts.dtype) and not is_mixed:
        a.fail(DTypesDiffer(a.record, (a.input.facts, weight.facts)))
    return own or weight.facts.dtype


def _check_channels(a: Arguments, parameter: str) -> Dims:
    sizes_of(a, a.input, 2, None)
    dims, weight = a.input.dims, _statistics(a)
    if weight is not None and weight.dims is not None:
        if dims is None:
            printed.check_features(a, a.input, None, product(weight.dims), parameter)
        else:
            require_features(a, a.input, 1 - len(dims), product(weight.dims), parameter)
    return a.shape()


def _check_value_count(a: Arguments, name: str, count: Dim) -> None:
    a.note_check(SingleValuePerChannel, is_greater(count, 1))
    fault = SingleValuePerChannel(a.record, a.input.facts, name)
    if is_equal(count, 1):
        a.fail(fault)
    if usually(count) == 1:
        a.fail(fault, settings_behind(count))
    last = in_last_batch(count)
    if usually(last) == 1:
        fault.assumptions = (*settings_behind(count, last), LAST_BATCH)
        a.world.emit(fault)


def _keeping_shape(check: Callable[[Arguments], object]) -> choices.ShapeChoice:
    def shape(a: Arguments) -> Shape:
        try:
            check(a)
        except Undecided:
            a.note_check(Event, False)
        return a.input.shape

    return shape


def _check_batch_norm(a: Arguments) -> None:
    if 0 in known_tail(a.input.shape):
        return
    if optional_flag(a, "training") is not False:
        single = partial(SingleValuePerChannel, a.record, op="batch_norm")
        printed.check_shape(a, SingleValuePerChannel, a.input, single)
    batch, _, *sizes = _check_channels(a, "num_features")
    if a.flag("training"):
        _check_value_count(a, "batch_norm", batch * product(sizes))
    else:
        a.note_check(SingleValuePerChannel, True)


def _batch_norm_layout(a: Arguments, shape: Shape) -> Layout:
    """What becomes of other strides than these two formats depends on the device."""
    if not a.layout(a.input).is_row_major and not is_channels_last(a, a.input, -3):
        raise Undecided
    return in_format(shape, not a.layout(a.input).is_row_major)


def _batch_norm_saves(a: Arguments) -> Saves:
    if 0 in known_tail(a.input.shape):  # an empty batch takes another path
        return SAVES_UNKNOWN if a["weight"] != NONE else SAVES_NOTHING
    return choices.saves("input", "weight", "running_mean", "running_var")(a)


_BATCH_NORM = Recipe(
    _keeping_shape(_check_batch_norm),
    _dtype,
    _batch_norm_layout,
    _batch_norm_saves,
)


def _batch_norm(a: Arguments) -> Value:
    result = compute(a, "batch_norm", _BATCH_NORM)
    note_mode(a, "batch_norm", "training", attempt(lambda: a.given("running_mean"), None), result)
    return result


def _check_instance_norm(a: Arguments) -> None:
    sizes = _check_channels(a, "num_features")[2:]
    if a.flag("use_input_stats"):
        _check_value_count(a, "instance_norm", product(sizes))


_INSTANCE_NORM = Recipe(
    _keeping_shape(_check_instance_norm),
    _dtype,
    saves=uncopied(choices.saves("input", private=True), "input"),
)


def _instance_norm(a: Arguments, recipe: Recipe = _INSTANCE_NORM) -> Value:
    result = compute(a, "instance_norm", recipe)
    if optional_tensor(a, "running_mean") is not None:
        note_mode(a, "instance_norm", "use_input_stats", True, result)
    return result


_AFFINE = "weight:T=None, bias:T=None"
_RUNNING = "running_mean:I=None, running_var:I=None"
_INSTANCE_SIGNATURE = (
    f"input:T, {_RUNNING}, {_AFFINE}, use_input_stats=True, momentum=0.1, eps=1e-5"
)
op(
    "F.batch_norm",
    f"input:T, {_RUNNING}, {_AFFINE}, training=False, momentum=0.1, eps=1e-5",
    _batch_norm,
)
op("F.instance_norm", _INSTANCE_SIGNATURE, _instance_norm)


def _affine_weights(a: Arguments, shape: Callable[[], Shape], flag: str) -> None:
    add_parameter(a, "weight", shape, when=flag)
    add_parameter(a, "bias", shape, when=f"{flag} bias")


def _running_weights(a: Arguments) -> None:
    def shape() -> Shape:
        return (a.dim("num_features"),)

    _affine_weights(a, shape, "affine")
    add_buffer(a, "running_mean", shape, when="track_running_stats")
    add_buffer(a, "running_var", shape, when="track_running_stats")
    add_buffer(a, "num_batches_tracked", tuple, when="track_running_stats", dtype=DType.int64)


def _state(a: Arguments) -> list[Value]:
    """The arguments after `input`. With no running statistics, those of the input are used."""
    machine, world = a.call.machine, a.world
    mean, *rest = (attribute(a, n) for n in ("running_mean", "running_var", "weight", "bias"))
    if mean == NONE:
        return [mean, *rest, TRUE]
    is_training = machine.truth(attribute(a, "training"), a.call)
    is_tracking = machine.truth(attribute(a, "track_running_stats"), a.call)
    if isinstance(mean, Tensor):
        return [mean, *rest, boolean(is_training)]
    return [mean, *rest, boolean(world.conditions.any_of([is_training, negate(is_tracking)]))]


def _batch_norm_forward(fewest: int, most: int | None) -> Handler:
    @takes("self, input:T")
    def forward(a: Arguments) -> Value:
        attempt(lambda: sizes_of(a, a.input, fewest, most), None)
        return a.call.run(lookup("F.batch_norm"), a.input, *_state(a))

    return forward


def _instance_norm_forward(count: int) -> Handler:
    """The layer also takes an input with no batch axis."""

    def check(a: Arguments) -> None:
        sizes, weight = sizes_of(a, a.input, count + 1, count + 2)[-count:], _statistics(a)
        if weight is not None and weight.dims is not None:
            require_features(a, a.input, -count - 1, product(weight.dims), "num_features")
        if a.flag("use_input_stats"):
            _check_value_count(a, "instance_norm", product(sizes))

    recipe = _INSTANCE_NORM._replace(shape=_keeping_shape(check))
    run = native("instance_norm", takes(_INSTANCE_SIGNATURE)(lambda a: _instance_norm(a, recipe)))
    return takes("self, input:T")(lambda a: a.call.run(run, a.input, *_state(a)))


def _options(default: bool, extra: str = "") -> str:
    flags = f"affine={default}, track_running_stats={default}"
    return f"eps=1e-5, momentum=0.1, {flags}, {extra}{FACTORY}, *, bias=True"


_NORM_BASE = base_layer("_NormBase")
_INSTANCE = base_layer("_InstanceNorm", _NORM_BASE)
_BATCH = layer(
    "_BatchNorm",
    f"num_features, {_options(True)}",
    _batch_norm_forward(2, None),
    _running_weights,
    _NORM_BASE,
)
_SYNC = layer(
    "SyncBatchNorm",
    f"num_features, {_options(True, 'process_group=None, ')}",
    _batch_norm_forward(2, None),
    _running_weights,
    _BATCH,
)
# The converted layers have the same weights and give the same shapes.
_SYNC.slots["convert_sync_batchnorm"] = native(
    "convert_sync_batchnorm", takes("module, process_group=None")(lambda a: a["module"])
)
for _count in (1, 2, 3):
    _cls = layer(
        f"BatchNorm{_count}d",
        f"num_features, {_options(True)}",
        _batch_norm_forward(2 if _count == 1 else _count + 2, _count + 2),
        _running_weights,
        _BATCH,
    )
    lazy_layer(_cls, _options(True), _running_weights, "num_features", 1)
    _cls = layer(
        f"InstanceNorm{_count}d",
        f"num_features, {_options(False)}",
        _instance_norm_forward(_count),
        _running_weights,
        _INSTANCE,
    )
    lazy_layer(_cls, _options(True), _running_weights, "num_features", -_count - 1)


def _check_group_norm(a: Arguments) -> None:
    batch, channels, *sizes = _check_channels(a, "num_channels")
    groups = a.dim("num_groups")
    if groups == 0:
        a.fail()
    a.require_equal(channels % groups, 0)
    _check_value_count(a, "group_norm", batch * channels // groups * product(sizes))


op(
    "F.group_norm",
    f"input:T, num_groups, {_AFFINE}, eps=1e-5",
    Recipe(
        _keeping_shape(_check_group_norm),
        _dtype,
        choices.contiguous_if_inputs_are,
        uncopied(choices.saves("input", "weight"), "input"),
    ),
)
layer(
    "GroupNorm",
    f"num_groups, num_channels, eps=1e-5, affine=True, {FACTORY}, *, bias=True",
    through("F.group_norm", "num_groups weight bias"),
    lambda a: _affine_weights(a, lambda: (a.dim("num_channels"),), "affine"),
)


def _normalized_shape(a: Arguments) -> Shape:
    expected = attempt(lambda: a.dims("normalized_shape"), None)
    if expected is None:
        if a.input.dims != ():
            printed.check_features(a, a.input, -1, unknown_size(), "normalized_shape")
        return a.input.shape
    dims = sizes_of(a, a.input, len(expected), None)
    for axis in range(-1, -len(expected) - 1, -1):
        require_features(a, a.input, axis, expected[axis], "normalized_shape")
    shape = a.input.shape
    if isinstance(shape, OpenShape) and len(shape.tail) < len(expected):
        return OpenShape(expected)
    return shape if expected == dims[len(dims) - len(expected) :] else _sharpened(shape, expected)


def _sharpened(shape: Shape, expected: Dims) -> Shape:
    """The layer's numbers replace sizes that were not known."""
    tail = known_tail(shape)
    start = len(tail) - len(expected)
    pairs = zip(tail[start:], expected, strict=True)
    dims = (*tail[:start], *(b if isinstance(b, int) else own for own, b in pairs))
    return shape if dims == tail else OpenShape(dims) if isinstance(shape, OpenShape) else dims


def _layer_norm_weights(a: Arguments) -> None:
    if (dims := attempt(lambda: a.dims("normalized_shape"), None)) is not None:
        a.values["normalized_shape"] = Tuple(map(integer, dims))
    add_parameter(a, "weight", lambda: a.dims("normalized_shape"), when="elementwise_affine")
    if "bias" in a.values:
        add_parameter(a, "bias", lambda: a.dims("normalized_shape"), when="elementwise_affine bias")


op(
    "F.layer_norm",
    f"input:T, normalized_shape, {_AFFINE}, eps=1e-5",
    Recipe(_normalized_shape, _dtype, saves=uncopied(choices.saves("input", "weight", "bias"))),
)
LAYER_NORM = layer(
    "LayerNorm",
    f"normalized_shape, eps=1e-5, elementwise_affine=True, bias=True, {FACTORY}",
    through("F.layer_norm", "normalized_shape weight bias"),
    _layer_norm_weights,
)
op(
    "F.rms_norm torch.rms_norm",
    "input:T, normalized_shape, weight:T=None, eps=None",
    Recipe(
        _normalized_shape,
        wide_dtype,
        choices.contiguous_if_inputs_are,
        uncopied(choices.saves_for(private=True, input="input weight"), "input"),
    ),
)
layer(
    "RMSNorm",
    f"normalized_shape, eps=None, elementwise_affine=True, {FACTORY}",
    through("F.rms_norm", "normalized_shape weight"),
    _layer_norm_weights,
)
op(
    "F.local_response_norm",
    "input:T, size, alpha=1e-4, beta=0.75, k=1.0",
    Recipe(
        _keeping_shape(lambda a: sizes_of(a, a.input, 3, None)),
        wide_float_dtype,
        choices.contiguous_if_inputs_are,
        choices.saves("input"),
    ),
)
layer(
    "LocalResponseNorm",
    "size, alpha=1e-4, beta=0.75, k=1.0",
    through("F.local_response_norm", "size"),
)
