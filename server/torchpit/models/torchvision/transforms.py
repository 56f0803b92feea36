"""`torchvision.transforms` and its `v2`, as classes and as functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.calls import Call
from torchpit.facts.conditions import Condition, Test
from torchpit.facts.dims import exactly, is_equal
from torchpit.facts.events.loading import NumbersDrawn
from torchpit.facts.heap import HeapObject, Value
from torchpit.facts.layouts import CONTIGUOUS
from torchpit.facts.objects import Class, Instance
from torchpit.facts.shapes import Dims, OpenShape
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import FALSE, NONE, Const, Dict, Unknown
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.conversions import as_dims, as_dtype, as_elements, as_text
from torchpit.models.kit.registry import function, library_class, method
from torchpit.models.kit.results import new_leaf
from torchpit.models.kit.rows import attempt, handler_for
from torchpit.models.kit.unseen import opaque_result
from torchpit.models.torch.data.wrappers import argument
from torchpit.models.torchvision.pictures import (
    as_image,
    channels_first,
    computed,
    on_tensor,
    redrawn,
    to_image,
)

Effect: TypeAlias = Callable[[Arguments, Value], Value]
V1, V2 = "torchvision.transforms", "torchvision.transforms.v2"
_TRANSFORM = Class("Transform")
_OPTIONS = "<options>"

method(_TRANSFORM, "to cuda cpu train eval")(lambda call: argument(call, 0))


@method(_TRANSFORM, "__init__")
def _keep_options(call: LiveCall) -> Value:
    transform = argument(call, 0)
    if isinstance(transform, Instance) and not call.has_unknown_args:
        # Out of reach of `escape`: code that is given a transform calls it and leaves it as it is.
        options = HeapObject({"call": call.forwarded(*call.args[1:]).record})
        call.world.heap.write(transform, _OPTIONS, options)
    return NONE


@method(_TRANSFORM, "__call__")
def _call(call: LiveCall) -> Value:
    return call.run_method(argument(call, 0), "forward", *call.args[1:], **call.kwargs)


def _transform(
    classes: str, functions: str, signature: str, effect: Effect, homes: tuple[str, ...] = (V1, V2)
) -> None:
    """The classes and the functions take the same options after the picture."""
    handler = handler_for(
        f"picture, {signature}",
        lambda a: a.world.each_alternative(a["picture"], lambda picture: effect(a, picture)),
    )

    def forward(call: LiveCall) -> Value:
        transform = argument(call, 0)
        options = transform.get(_OPTIONS) if isinstance(transform, Instance) else NONE
        if not isinstance(transform, Instance) or not isinstance(options, HeapObject):
            return opaque_result(call, "a transform whose options are not known")
        # A subclass may override any step, and code that names an option may change it.
        is_changed = (
            transform.cls.site is not None or transform.guesses or any(transform.attributes())
        )
        if len(call.args) != 2 or is_changed:
            return opaque_result(call, "a transform that is not followed")
        if transform.cls.name.startswith(("Random", "ColorJitter")):
            call.world.emit(NumbersDrawn(call.record, None, "torch"))
        made: Call = options.slots["call"]
        args = (call.args[1], *made.args)
        inner = LiveCall(call.machine, made.site, call.scope, call.record, args, dict(made.kwargs))
        return handler(inner)

    for name in classes.split():
        cls = library_class(" ".join(f"{home}.{name}" for home in homes), _TRANSFORM)
        method(cls, "forward")(forward)
    for name in functions.split():
        function(" ".join(f"{home}.functional.{name}" for home in homes))(handler)


def _geometric(
    classes: str, functions: str, signature: str, size: Callable[[Arguments, Dims], Dims | None]
) -> None:
    def effect(a: Arguments, picture: Value) -> Value:
        return redrawn(a.call, picture, lambda old: attempt(lambda: size(a, old), None))

    _transform(classes, functions, f"{signature}*args, **kwargs", effect)


def _asked_size(a: Arguments, _: Dims) -> Dims | None:
    size = a.dims("size", repeat=2)
    return size if len(size) == 2 else None


def _resized(a: Arguments, old: Dims) -> Dims | None:
    """One number sets the shorter side."""
    size = a.dims("size")
    if len(size) != 1 or a.given("max_size"):
        return size if len(size) == 2 else None
    if is_equal(*old):
        return size * 2
    height, width, short = map(exactly, (*old, *size))
    if not (isinstance(height, int) and isinstance(width, int) and isinstance(short, int)):
        return None
    long = short * max(height, width) // max(1, min(height, width))
    return (long, short) if width <= height else (short, long)


def _padded(a: Arguments, old: Dims) -> Dims | None:
    widths = as_dims(a.world, a["padding"]) or ()
    if len(widths) not in (1, 2, 4):
        return None
    left, top, right, bottom = (widths * 4)[:4]
    return old[0] + top + bottom, old[1] + left + right


_geometric("Resize", "resize", "size, interpolation=None, max_size=None, ", _resized)
_geometric("CenterCrop RandomCrop RandomResizedCrop", "", "size, ", _asked_size)
_geometric("", "center_crop", "output_size, ", lambda a, _: a.dims("output_size", repeat=2)[:2])
_geometric("", "crop", "top, left, height, width, ", lambda a, _: (a.dim("height"), a.dim("width")))
_geometric("Pad", "pad", "padding, ", _padded)
_geometric(
    "RandomRotation",
    "rotate",
    "degrees=None, interpolation=None, expand=False, ",
    lambda a, old: old if a["expand"] == FALSE else None,
)
_geometric(
    "RandomHorizontalFlip RandomVerticalFlip RandomAffine RandomPerspective ElasticTransform "
    "ColorJitter RandomGrayscale GaussianBlur RandomErasing RandomInvert RandomPosterize "
    "RandomSolarize RandomAdjustSharpness RandomAutocontrast RandomEqualize AutoAugment "
    "RandAugment TrivialAugmentWide AugMix",
    "hflip vflip affine gaussian_blur invert adjust_brightness adjust_contrast adjust_saturation "
    "adjust_hue adjust_gamma",
    "",
    lambda _, old: old,
)


def _grey(a: Arguments, picture: Value) -> Value:
    return redrawn(a.call, picture, lambda old: old, a.dim("num_output_channels"))


def _to_tensor(a: Arguments, picture: Value) -> Value:
    return channels_first(a.call, picture, scales=True, layout=CONTIGUOUS)


def _to_bytes(a: Arguments, picture: Value) -> Value:
    return channels_first(a.call, picture, scales=False, layout=None)


def _leniently(convert: Effect) -> Effect:
    """Version 2 passes tensors through, and looks inside tuples and dicts."""

    def effect(a: Arguments, picture: Value) -> Value:
        if as_image(picture) is not None or isinstance(picture, Array):
            return convert(a, picture)
        is_plain = isinstance(picture, Tensor) and len(picture.dims or ()) > 2
        return picture if is_plain else opaque_result(a.call, "a converted sample")

    return effect


def _normalise(in_place: bool) -> Effect:
    """Version 1 subtracts in place, so the statistics cannot add channels."""

    def effect(a: Arguments, picture: Value) -> Value:
        def action(tensor: Tensor) -> Tensor:
            facts, means = tensor.facts, as_elements(a.world, a["mean"])
            layout = facts.layout if facts.layout == CONTIGUOUS else None
            result = computed(a.call, tensor, tensor.shape, layout)
            if means is None or len(tensor.dims or ()) < 3:
                return result if in_place else computed(a.call, tensor, OpenShape(), layout)
            mean = new_leaf(a.call, (len(means), 1, 1), facts.dtype, facts.device)
            shifted = a.call.run_method(result, "sub_" if in_place else "sub", mean)
            return shifted if isinstance(shifted, Tensor) else result

        return on_tensor(a.call, picture, action)

    return effect


def _to_dtype(a: Arguments, picture: Value) -> Value:
    if as_image(picture) is not None:
        return picture
    dtype = as_dtype(a.world, a["dtype"])
    if isinstance(a["dtype"], Dict) or not isinstance(picture, Tensor):
        raise Undecided
    return a.call.run_method(picture, "to", dtype=Const(dtype) if dtype else Unknown("a dtype"))


def _in_turn(a: Arguments, picture: Value) -> Value:
    flowing = HeapObject({"value": picture})

    def apply(transform: Value) -> None:
        a.world.heap.write(flowing, "value", a.call.run(transform, flowing.slots["value"]))

    a.call.machine.for_each(a["transforms"], apply, a.call)
    result: Value = flowing.slots["value"]
    return result


def _perhaps(a: Arguments, picture: Value) -> Value:
    return a.world.branch(Test(Condition()), lambda: _in_turn(a, picture), lambda: picture)


def _any_one(a: Arguments, picture: Value) -> Value:
    def choose(options: tuple[Value, ...]) -> Value:
        if len(options) == 1:
            return a.call.run(options[0], picture)
        test = Test(Condition())
        return a.world.branch(test, lambda: choose(options[:1]), lambda: choose(options[1:]))

    options = as_elements(a.world, a["transforms"])
    if not options or len(options) > 8:
        raise Undecided
    return choose(options)


_transform("Grayscale", "rgb_to_grayscale to_grayscale", "num_output_channels=1", _grey)
_transform("ToTensor", "to_tensor", "*args", _to_tensor, (V1,))
_transform("PILToTensor", "pil_to_tensor", "*args", _to_bytes, (V1,))
_transform("ToTensor", "to_tensor", "*args", _leniently(_to_tensor), (V2,))
_transform("ToImage PILToTensor", "to_image pil_to_tensor", "*args", _leniently(_to_bytes), (V2,))
_transform("ToPureTensor Identity", "", "*args", lambda _, picture: picture, (V2,))
_transform("Normalize", "normalize", "mean, std, inplace=False", _normalise(True), (V1,))
_transform("Normalize", "normalize", "mean, std, inplace=False", _normalise(False), (V2,))
_transform("ConvertImageDtype", "convert_image_dtype", "dtype", _to_dtype)
_transform("ToDtype", "to_dtype", "dtype, scale=False", _to_dtype, (V2,))
_transform(
    "ToPILImage",
    "to_pil_image",
    "mode=None",
    lambda a, picture: as_image(picture) or to_image(a.call, picture, as_text(a["mode"])),
)
_transform("Lambda", "", "lambd", lambda a, picture: a.call.run(a["lambd"], picture))
_transform("Compose", "", "transforms", _in_turn)
_transform("RandomApply", "", "transforms, p=0.5", _perhaps)
_transform("RandomChoice", "", "transforms, p=None", _any_one)
