"""A stretch of a classifier whose layers are out of sight, and whose output is known."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.engine.escapes import escape
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, unknown_size
from torchpit.facts.events.modules import ModeDependentOp
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import List, unknown_items
from torchpit.facts.shapes import OpenShape, Shape, unknown_dims
from torchpit.facts.values import NONE, TRUE, Const, Unknown, integer
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.classes import OPAQUE_MODULE
from torchpit.models.kit.conversions import default_dtype
from torchpit.models.kit.registry import method
from torchpit.models.kit.results import Saves, new_leaf
from torchpit.models.kit.rows import Recipe, compute, takes
from torchpit.models.torch.data.wrappers import argument
from torchpit.models.torch.nn.opaque import ALL_WEIGHTS
from torchpit.models.torch.nn.tree import tensors_in
from torchpit.models.torch.ops.factories import default_device

STAGE = Class("Sequential", (OPAQUE_MODULE,))
_PLAN, _WAS_OPENED, _SIZE = "<plan>", "<was opened>", "<size>"
_OWN_ATTRIBUTES = (ALL_WEIGHTS, "training")


class Stage(NamedTuple):
    channels: int
    # One letter for each halving of the size: "u" rounds up and "d" down. None: it is pooled away.
    halvings: str | None
    mode_ops: tuple[str, ...] = ("batch_norm",)  # those that work differently in training
    is_permuted: bool = False  # its output is not contiguous


def new_stage(a: Arguments, plan: Stage, size: int | None) -> Instance:
    stage, shape = Instance(STAGE, a.record), OpenShape(unknown_dims(1))
    weights = new_leaf(a.call, shape, default_dtype(a.world), default_device(a), True)
    weights.is_parameter = True
    stage.slots.update({ALL_WEIGHTS: weights, "training": TRUE, _PLAN: Const(plan)})
    stage.slots[_SIZE] = Const(size)
    return stage


def stage_size(module: Instance) -> int | None:
    """The number of a stage's parameters, unless the program may have changed its layers."""
    size = module.get(_SIZE)
    is_intact = isinstance(size, Const) and not was_opened(module, _OWN_ATTRIBUTES)
    return size.value if isinstance(size, Const) and is_intact else None


def mark_opened(call: LiveCall, module: Value) -> Unknown:
    """Some layer inside `module`, through which the program may change any size."""
    if isinstance(module, Instance):
        call.world.heap.write(module, _WAS_OPENED, TRUE)
    return Unknown("a layer that is out of sight", aliases=(module,))


def layers_out_of_sight(call: LiveCall) -> Value:
    layer = mark_opened(call, argument(call, 0))
    return List(unknown_items(layer.reason, like=layer))


method(STAGE, "__getitem__")(lambda call: mark_opened(call, argument(call, 0)))
method(STAGE, "__iter__ children named_children")(layers_out_of_sight)
method(STAGE, "__len__")(lambda _: integer(unknown_size()))


@method(STAGE, "__setitem__ append insert")
def _replace_layer(call: LiveCall) -> Value:
    mark_opened(call, argument(call, 0))
    escape(call.world, call.args)
    return NONE


def was_opened(module: Instance, own_attributes: tuple[str, ...]) -> bool:
    is_extended = any(name not in own_attributes for name, _ in module.attributes())
    return is_extended or bool(module.guesses) or module.get(_WAS_OPENED) is not ABSENT


def _halved(size: Dim, halvings: str) -> Dim:
    for rounding in halvings:
        size = (size + (rounding == "u")) // 2
    return size


def _output_shape(a: Arguments, stage: Instance, plan: Stage) -> Shape:
    dims = a.shape_of_rank(a.input, 4)
    if len(dims) != 4:
        a.fail()
    is_exact = not was_opened(stage, _OWN_ATTRIBUTES)
    if plan.halvings is None:
        return (dims[0], plan.channels) if is_exact else OpenShape(first=dims[0])
    if not is_exact:
        return (dims[0], *unknown_dims(3))
    return (dims[0], plan.channels, *(_halved(size, plan.halvings) for size in dims[2:]))


@takes("stage, input:T, weights:L")
def _run(a: Arguments) -> Value:
    stage = a["stage"]
    held = stage.get(_PLAN) if isinstance(stage, Instance) else NONE
    if not isinstance(stage, Instance) or not isinstance(held, Const) or held == NONE:
        raise Undecided
    plan: Stage = held.value
    is_cast = a.world.is_on("autocast") is not False
    recipe = Recipe(
        shape=lambda _: _output_shape(a, stage, plan),
        dtype=lambda _: None if is_cast else a.tensors[-1].facts.dtype,
        layout=choices.unknown_layout if plan.is_permuted else choices.contiguous_if_inputs_are,
        saves=lambda _: Saves(private=True),
    )
    result = compute(a, "forward", recipe)
    mode = a.world.decide(a.call.machine.truth(stage.get("training"), a.call))
    for name in plan.mode_ops:
        is_training = mode if isinstance(mode, bool) else None
        a.world.emit(ModeDependentOp(a.record, name, is_training, True, True, result.facts))
    return result


@method(STAGE, "forward")
def _forward(call: LiveCall) -> Value:
    stage = argument(call, 0)
    weights = tensors_in(stage) if isinstance(stage, Instance) else {}
    return _run(call.forwarded(*call.args, List(weights)))
