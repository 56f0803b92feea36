"""Code that autograd sees as one node: custom functions and activation checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchpit.engine.joins import depends_on
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import snapshot
from torchpit.facts.events.modules import CustomFunctionCall, Recomputation
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Descriptor, Instance
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import FALSE, NONE, TRUE, Unknown, is_number
from torchpit.models.kit.conversions import shadow_of
from torchpit.models.kit.registry import function, library_class, method, native
from torchpit.models.kit.results import SAVES_UNKNOWN, Saves, change_facts, new_result
from torchpit.models.kit.unseen import call_unseen
from torchpit.models.torch.autograd.modes import run_in_modes
from torchpit.models.torch.nn.containers import SEQUENTIAL
from torchpit.models.torch.nn.tree import CHILDREN

FUNCTION = library_class("torch.autograd.Function")
_CONTEXT = Class("FunctionCtx")
_SAVED, _CONSTANT, _DIRTY = "<saved>", "<not differentiable>", "<dirty>"
_CHECKPOINT_OPTIONS = (
    "use_reentrant",
    "preserve_rng_state",
    "context_fn",
    "determinism_check",
    "debug",
    "early_stop",
)


def _tensor_inputs(call: LiveCall, values: Sequence[Value]) -> list[Tensor]:
    """Autograd does not look inside lists."""
    singles = [call.world.single(value) for value in values]
    return [
        shadow_of(call, value) if isinstance(value, Unknown) else value
        for value in singles
        if isinstance(value, Tensor) or (isinstance(value, Unknown) and not is_number(value))
    ]


def _as_outputs(call: LiveCall, returned: Value, attach: Callable[[Tensor], Tensor]) -> Value:
    def convert(value: Value) -> Value:
        if isinstance(value, Unknown) and not is_number(value):
            shadow = attach(shadow_of(call, value))
            return Unknown(value.reason, depends=depends_on(shadow), shadow=shadow)
        return attach(value) if isinstance(value, Tensor) else value

    def convert_all(value: Value) -> Value:
        if not isinstance(value, Tuple):
            return convert(value)
        if (elements := exact(value.items)) is None:
            return convert(Unknown("several outputs"))
        return Tuple(call.world.each_alternative(element, convert) for element in elements)

    return call.world.each_alternative(returned, convert_all)


def _attached(
    call: LiveCall, op: str, output: Tensor, inputs: list[Tensor], saves: Saves
) -> Tensor:
    facts = output.facts
    result = new_result(
        call, op, facts.shape, facts.dtype, facts.device, facts.layout, inputs=inputs, saves=saves
    )
    if output in inputs or output.base is not None:  # a view, whose flags follow rules of their own
        requires_grad = result.facts.requires_grad or None
        return Tensor(
            result.facts._replace(requires_grad=requires_grad, is_leaf=requires_grad and False)
        )
    return result


def _marks(name: str, slot: str) -> None:
    @method(_CONTEXT, name)
    def mark(call: LiveCall) -> Value:
        if call.args and isinstance(call.args[0], Instance):
            call.world.heap.write(call.args[0], slot, Tuple((*call.args[1:], *call.rest)))
        return NONE


_marks("save_for_backward", _SAVED)
_marks("mark_non_differentiable", _CONSTANT)
_marks("mark_dirty", _DIRTY)
method(_CONTEXT, "set_materialize_grads save_for_forward")(lambda _: NONE)


def _marked(call: LiveCall, context: Instance, slot: str) -> tuple[Value, ...] | None:
    marked = call.world.resolve(context.get(slot))
    return () if marked is ABSENT else exact(marked.items) if isinstance(marked, Tuple) else None


def _apply(call: LiveCall) -> Value:
    cls, *args = call.args
    if not isinstance(cls, Class) or cls.find("forward") is ABSENT:
        return call_unseen(call, "apply")
    world, context = call.world, Instance(_CONTEXT, call.record)
    context.slots[Instance.IS_OPEN] = TRUE
    sets_up = cls.find("setup_context") is not ABSENT
    world.emit(CustomFunctionCall(call.record, cls, None if call.has_unknown_args else len(args)))

    def forward() -> Value:
        inner = call.forwarded(*([] if sets_up else [context]), *args)
        returned = call.machine.invoke(call.machine.attribute(cls, "forward", call), inner)
        if sets_up:
            call.run_method(cls, "setup_context", context, Tuple(args), returned)
        return returned

    returned = run_in_modes(call, {"grad": FALSE}, forward)
    inputs = _tensor_inputs(call, [*args, *([Unknown("more")] if call.has_unknown_args else [])])
    saved, constant, dirty = (_marked(call, context, slot) for slot in (_SAVED, _CONSTANT, _DIRTY))
    kept = tuple(("input", tensor) for tensor in inputs if tensor in (saved or ()))

    def attach(output: Tensor) -> Tensor:
        if constant is not None and output in constant and output not in inputs:
            return output
        result = _attached(call, cls.name, output, inputs, Saves(kept, private=None))
        if constant is None or dirty != () or any(not isinstance(v, Tensor) for v in constant):
            change_facts(call, result, result.facts._replace(requires_grad=None, is_leaf=None))
        if dirty != () and output in inputs:
            change_facts(call, output, result.facts)
        return result

    return _as_outputs(call, returned, attach)


FUNCTION.slots["apply"] = Descriptor("classmethod", native("apply", _apply))
function("torch.autograd.function.once_differentiable")(
    lambda call: call.args[0] if call.args else Unknown("nothing")
)


def _recomputed(call: LiveCall, run: Callable[[], Value]) -> Value:
    """What the nodes need is computed again, so a later write to it raises nothing."""
    start = len(call.world.graph.nodes)
    result = run()
    for node in call.world.graph.nodes[start:]:
        node.saved = ()
    return result


@function("torch.utils.checkpoint.checkpoint")
def _checkpoint(call: LiveCall) -> Value:
    if not call.args:
        return call_unseen(call, "checkpoint")
    world, (callee, *args) = call.world, call.args
    default = Unknown("a flag") if call.has_unknown_args and not call.rest else NONE
    reentrant = world.resolve(call.kwargs.get("use_reentrant", default))
    facts = tuple(snapshot(world, value) for value in args)
    world.emit(Recomputation(call.record, callee, facts, reentrant, world.is_on("grad")))
    inner = call.forwarded(*args)
    inner.kwargs = {k: v for k, v in call.kwargs.items() if k not in _CHECKPOINT_OPTIONS}

    def run() -> Value:
        return call.machine.invoke(callee, inner)

    inputs = _tensor_inputs(call, [*args, *([Unknown("more")] if call.rest else [])])
    has_graph = any(tensor.facts.requires_grad is not False for tensor in inputs)
    if reentrant == FALSE or world.is_on("grad") is False:
        return _recomputed(call, run)
    if reentrant not in (NONE, TRUE):
        return _recomputed(call, lambda: run_in_modes(call, {"grad": Unknown("a mode")}, run))
    # The body runs without a graph now, and with one during the backward pass if there is one.
    mode = Unknown("a mode") if has_graph else FALSE
    returned = _recomputed(call, lambda: run_in_modes(call, {"grad": mode}, run))

    def attach(output: Tensor) -> Tensor:
        result = _attached(call, "checkpoint", output, inputs, SAVES_UNKNOWN)
        if result.facts.node.bit:
            result.facts.node.may |= output.facts.node.may
        return result

    return _as_outputs(call, returned, attach)


@function("torch.utils.checkpoint.checkpoint_sequential")
def _checkpoint_sequential(call: LiveCall) -> Value:
    """All segments but the last are checkpointed."""
    given = dict(zip(("functions", "segments", "input"), call.args, strict=False)) | call.kwargs
    if "functions" not in given or "input" not in given:
        return call_unseen(call, "checkpoint_sequential")
    reentrant = call.world.resolve((*call.args[3:], given.get("use_reentrant", NONE))[0])
    facts = (snapshot(call.world, given["input"]),)
    records = call.world.is_on("grad")
    call.world.emit(Recomputation(call.record, given["functions"], facts, reentrant, records))
    chain = Instance(SEQUENTIAL, call.record)
    chain.slots[CHILDREN] = List(call.machine.items(given["functions"], call))
    is_plain = reentrant == FALSE or records is False
    modes: dict[str, Value] = {} if is_plain else {"grad": Unknown("a mode")}

    def run() -> Value:
        return call.run(SEQUENTIAL.find("forward"), chain, given["input"])

    return _recomputed(call, lambda: run_in_modes(call, modes, run))
