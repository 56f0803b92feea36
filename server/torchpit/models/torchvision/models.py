"""torchvision's classifiers: real layers at the ends, and stages out of sight between them."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.values import FALSE, NONE, TRUE, Const, Dict, External, Unknown
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.classes import MODULE
from torchpit.models.kit.registry import function, lookup, method
from torchpit.models.kit.unseen import call_unseen, opaque_result
from torchpit.models.torch.data.wrappers import argument
from torchpit.models.torch.nn.opaque import opaque_module
from torchpit.models.torch.nn.tree import IS_READY_MADE, is_module, modules_in
from torchpit.models.torchvision.architectures import (
    ARCHITECTURES,
    CLASSES,
    HIDDEN,
    SIDE_HEADS,
    Layer,
    Part,
)
from torchpit.models.torchvision.stage_sizes import STAGE_SIZES
from torchpit.models.torchvision.stages import (
    Stage,
    layers_out_of_sight,
    mark_opened,
    new_stage,
    was_opened,
)

# Any other option may change the sizes.
_OPTIONS = (
    "pretrained=False, progress=True, *, weights=None, num_classes=1000, aux_logits=None, "
    "init_weights=None, transform_input=None, zero_init_residual=False"
)
_CLASSIFIER = Class("Classifier", (MODULE,))


def _literal(a: Arguments, value: object) -> Value:
    if isinstance(value, tuple):
        return Tuple(map(Const, value))
    return a[CLASSES] if value == CLASSES else Const(value)


def _built(a: Arguments, part: Part, size: int | None = None) -> Value:
    if isinstance(part, Stage):
        return new_stage(a, part, size)
    if isinstance(part, Layer):
        cls = lookup(f"nn.{part.name}")
        if part.stands_for and isinstance(cls, Class):
            cls = Class(part.stands_for, (cls,))
        return a.call.run(cls, *(_literal(a, value) for value in part.args))
    if isinstance(part, dict):
        named = Dict({Const(name): _built(a, layer) for name, layer in part.items()})
        return a.call.run(lookup("nn.Sequential"), named)
    return a.call.run(lookup("nn.Sequential"), *(_built(a, layer) for layer in part))


def _has_side_heads(a: Arguments, name: str) -> Value:
    if a["aux_logits"] != NONE:
        return a["aux_logits"]
    if name != "googlenet" or (a["weights"] == NONE and a["pretrained"] == FALSE):
        return TRUE
    is_named = isinstance(a["weights"], (External, Const)) and a["weights"] != NONE
    is_pretrained = is_named or a["pretrained"] == TRUE
    return FALSE if is_pretrained else Unknown("whether it has side heads", bool)


def _with_side_outputs(call: LiveCall, model: Instance, name: str, logits: Value) -> Value:
    truths = [call.machine.truth(model.get(flag), call) for flag in ("training", "aux_logits")]
    sides = [opaque_result(call, "a side head's output", logits) for _ in SIDE_HEADS[name]]
    outputs = Tuple([logits, *sides], ("logits", *SIDE_HEADS[name]))
    both = call.world.decide(call.world.conditions.all_of(truths))
    if isinstance(both, bool):
        return outputs if both else logits
    return opaque_result(call, "logits, perhaps in a tuple", logits)


def _register(name: str) -> None:
    steps = ARCHITECTURES[name]
    attributes = tuple(attribute for attribute, part in steps if part is not None)
    own = (*attributes, "training", "aux_logits", *SIDE_HEADS.get(name, {}).values())
    cls = Class(name, (_CLASSIFIER,), has_unknown_base=HIDDEN in attributes)

    @function(f"torchvision.models.{name}")
    def construct(call: LiveCall) -> Value:
        try:
            a = Arguments(call, _OPTIONS)
        except Undecided:
            return opaque_module(call, requires_grad=True)
        model = Instance(cls, call.record)
        model.slots["training"] = TRUE
        sizes = iter(STAGE_SIZES.get(name, ()))
        for attribute, part in steps:
            if part is not None:
                size = next(sizes, None) if isinstance(part, Stage) else None
                built = model.slots[attribute] = _built(a, part, size)
                if isinstance(built, Instance):
                    built.name = attribute
        if name in SIDE_HEADS:
            model.slots["aux_logits"] = _has_side_heads(a, name)
            for head in SIDE_HEADS[name].values():
                model.slots[head] = Unknown("a side head")
        for layer in modules_in(model):
            layer.slots[IS_READY_MADE] = TRUE
        return model

    @method(cls, "forward")
    def forward(call: LiveCall) -> Value:
        model, value = argument(call, 0), argument(call, 1)
        if not isinstance(model, Instance) or len(call.args) != 2:
            return call_unseen(call, "forward")
        if HIDDEN in attributes and was_opened(model, own):
            mark_opened(call, model.get(HIDDEN))
        for attribute, part in steps:
            if part is not None:
                value = call.run_method(model, attribute, value)
            elif attribute == "pool":
                value = call.run(lookup("F.adaptive_avg_pool2d"), value, Const(1))
            else:
                value = call.run(lookup("torch.flatten"), value, Const(1))
        return _with_side_outputs(call, model, name, value) if name in SIDE_HEADS else value

    if HIDDEN in attributes:
        method(cls, "children named_children")(layers_out_of_sight)


def _named_children(call: LiveCall) -> list[tuple[str, Value]] | None:
    """Stages hide their own layers, but not their place among the model's children."""
    model = argument(call, 0)
    if not isinstance(model, Instance):
        return None
    children = [(name, value) for name, value in model.attributes() if name != "training"]
    return children if all(is_module(value) for _, value in children) else None


@method(_CLASSIFIER, "children")
def _children(call: LiveCall) -> Value:
    children = _named_children(call)
    return List(value for _, value in children) if children else layers_out_of_sight(call)


@method(_CLASSIFIER, "named_children")
def _pairs(call: LiveCall) -> Value:
    children = _named_children(call)
    if not children:
        return layers_out_of_sight(call)
    return List(Tuple([Const(name), value]) for name, value in children)


for _name in ARCHITECTURES:
    _register(_name)


@function("torchvision.models.get_model")
def _get_model(call: LiveCall) -> Value:
    name = call.world.single(argument(call, 0))
    if isinstance(name, Const) and name.value in ARCHITECTURES:
        return call.machine.invoke(lookup(f"torchvision.models.{name.value}"), call.forwarded())
    return opaque_module(call, requires_grad=True)
