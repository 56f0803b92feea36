"""Defines a loss in its functional and layer forms, and reduces its result."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.facts.events.modules import Loss
from torchpit.facts.heap import Value
from torchpit.facts.layouts import CONTIGUOUS, Layout
from torchpit.facts.objects import Class
from torchpit.facts.shapes import Shape
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, Const, Unknown, alternatives
from torchpit.models.kit import choices, printed
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.classes import MODULE
from torchpit.models.kit.edge_sizes import reduce_over
from torchpit.models.kit.rows import Recipe, attempt, compute, op
from torchpit.models.kit.unseen import opaque_result
from torchpit.models.torch.nn.layers import keep_as_buffers, keywords_of, layer, through

LEGACY = "size_average=None, reduce=None"
REDUCTION = f"{LEGACY}, reduction='mean'"
_CUDA = Const("cuda")
_REDUCING = (Const("mean"), Const("sum"), Const("batchmean"))


def _reduction(a: Arguments) -> Value:
    """The old flags `size_average` and `reduce` win over `reduction`."""
    old = [a.values.get(name, NONE) for name in ("reduce", "size_average")]
    if old == [NONE, NONE]:
        return a["reduction"]
    if isinstance(a["size_average"], Tensor):  # the class is called as if it were an instance
        a.call.machine.truth(a["size_average"], a.call)
    for name, otherwise in (("reduce", "none"), ("size_average", "sum")):
        if not isinstance(a[name], Const):
            return Unknown("a reduction that is not known", str)
        if a[name] != NONE and not a.flag(name):
            return Const(otherwise)
    return Const("mean")


def _is_reduced(a: Arguments) -> bool:
    outcomes = {
        True if value in _REDUCING else False if value == Const("none") else None
        for value in alternatives(_reduction(a))
    }
    if outcomes not in ({True}, {False}):
        raise Undecided
    return outcomes == {True}


def _is_plain_mean(a: Arguments) -> bool:
    has_old_flag = any(a.values.get(name, NONE) != NONE for name in ("reduce", "size_average"))
    return not has_old_flag and a.values.get("reduction") == Const("mean")


def _setup(a: Arguments) -> None:
    a.values["reduction"] = _reduction(a)
    for name in ("size_average", "reduce"):
        a.values.pop(name, None)
    keep_as_buffers(a, "weight", "pos_weight")


def _abstract(name: str, signature: str, base: Class) -> Class:
    cls = layer(name, signature, lambda call: opaque_result(call, "no `forward`"), _setup, base)
    del cls.slots["forward"]
    return cls


LOSS = _abstract("_Loss", REDUCTION, MODULE)
WEIGHTED_LOSS = _abstract("_WeightedLoss", f"weight=None, {REDUCTION}", LOSS)


def loss(
    names: str,
    operands: str,
    options: str,
    recipe: Recipe,
    *,
    layer_options: str | None = None,
    base: Class = LOSS,
    after: Callable[[Arguments, Tensor], None] | None = None,
    instead: Callable[[Arguments], Value | None] | None = None,
) -> None:
    """`names` are the layer's and the op's. The recipe gives the result before its reduction."""
    layer_name, name = names.split()

    def shape(a: Arguments) -> Shape:
        each = attempt(lambda: recipe.shape(a), None)
        if _is_reduced(a):
            return ()
        if each is None:
            raise Undecided
        return each

    def layout(a: Arguments, result: Shape) -> Layout | None:
        is_flat = isinstance(result, tuple) and len(result) < 2
        return CONTIGUOUS if is_flat else choices.contiguous_if_inputs_are(a, result)

    reduced = recipe._replace(shape=shape, layout=layout)

    def body(a: Arguments) -> Value:
        if instead is not None and (replaced := instead(a)) is not None:
            return replaced
        result = compute(a, name, reduced)
        target = a.tensor("target" if "target" in a.values else a.parameters[1].name)
        is_cast = bool(a.world.is_on("autocast")) and a.world.mode("autocast_device") == _CUDA
        event = Loss(a.record, name, a.input.facts, target.facts, result.facts, is_cast)
        printed.check_target(a, a.world.emit(event))
        if _is_plain_mean(a):
            reduce_over(a.call, a.input.facts, (a.input.dims or ())[:1])
        if after is not None:
            after(a, result)
        return result

    op(f"F.{name}", f"{operands}, {options}", body)
    own = layer_options or options.replace(":T", "").replace(":I", "")
    kept = (k for k in keywords_of(own).split() if k not in ("*", "size_average", "reduce"))
    layer(layer_name, own, through(f"F.{name}", " ".join(kept)), _setup, base)
