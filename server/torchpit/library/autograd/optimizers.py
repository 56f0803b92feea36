"""Optimizers: whose parameters they hold, and when they write them."""

from __future__ import annotations

from collections.abc import Iterator

from torchpit.domain.calls import Call
from torchpit.domain.conditions import are_compatible, implies
from torchpit.domain.events import Backward, Step, Unseen, ZeroGrad
from torchpit.domain.heap import Value
from torchpit.domain.objects import Instance
from torchpit.domain.sequences import List, samples
from torchpit.domain.tensors import Tensor
from torchpit.domain.values import FALSE, NONE, TRUE, Const, Dict, Unknown, alternatives
from torchpit.library.registry import library_class, method
from torchpit.library.results import record_write

OPTIMIZER = library_class("torch.optim.Optimizer")
PARAMETERS = "<parameters>"

for _name in [
    "SGD",
    "Adam",
    "AdamW",
    "Adamax",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "ASGD",
    "LBFGS",
    "Muon",
    "NAdam",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
]:
    library_class(f"torch.optim.{_name}", OPTIMIZER)


def _flattened(call: Call, parameters: Value) -> Iterator[Value]:
    for item in samples(call.machine.items(parameters, call)):
        for leaf in alternatives(item):
            group = leaf.entries().get(Const("params")) if isinstance(leaf, Dict) else None
            if group is None or isinstance(group, Tensor):
                yield group or call.world.resolve(leaf)
            else:
                yield from _flattened(call, group)


@method(OPTIMIZER, "__init__")
def _init(call: Call) -> Value:
    optimizer = call.args[0]
    given = call.args[1] if len(call.args) > 1 else call.kwargs.get("params", Unknown("parameters"))
    if isinstance(optimizer, Instance):
        call.world.heap.write(optimizer, PARAMETERS, List(_flattened(call, given)))
        call.world.heap.write(optimizer, "<fused>", call.kwargs.get("fused", FALSE))
        call.world.heap.write(optimizer, Instance.IS_OPEN, TRUE)
    return NONE


def parameters_of(optimizer: Value) -> tuple[list[Tensor], bool]:
    """The known parameters, and whether they are all."""
    held = optimizer.get(PARAMETERS) if isinstance(optimizer, Instance) else None
    listed = list(samples(held.items)) if isinstance(held, List) else [Unknown("parameters")]
    tensors = [item for item in listed if isinstance(item, Tensor)]
    return tensors, len(tensors) == len(listed)


@method(OPTIMIZER, "zero_grad")
def _zero_grad(call: Call) -> Value:
    tensors, is_complete = parameters_of(call.args[0])
    call.world.emit(ZeroGrad(call, call.args[0], tuple(tensors) if is_complete else None))
    return NONE


def _filled_gradients(call: Call) -> set[Tensor]:
    """The leaves whose gradient a backward pass surely filled, with nothing to clear it since."""
    world = call.world
    filled: set[Tensor] = set()
    cleared: set[Tensor] = set()
    for event in reversed(world.events):
        if event.at.entry is not world.entry or (isinstance(event, Unseen) and event.is_hole):
            break
        if isinstance(event, ZeroGrad) and are_compatible(event.at.guard, world.guard):
            if event.parameters is None:
                break
            cleared.update(event.parameters)
        elif isinstance(event, Backward) and implies(world.guard, event.at.guard):
            leaves = event.graph.members(
                event.runs & event.graph.sources if event.fills_grads else 0
            )
            filled |= {n.leaf for n in leaves if n.leaf and n.requires_grad} - cleared
    return filled


@method(OPTIMIZER, "step")
def _step(call: Call) -> Value:
    optimizer, *closures = (*call.args, *call.kwargs.values())
    result = call.run(closures[0]) if closures and closures[0] != NONE else NONE
    tensors, is_complete = parameters_of(optimizer)
    call.world.emit(Step(call, optimizer, tuple(tensors) if is_complete else None))
    # A fused step writes the weights without counting a new version.
    if isinstance(optimizer, Instance) and optimizer.get("<fused>") in (FALSE, NONE):
        filled = _filled_gradients(call)
        for parameter in tensors:
            if parameter in filled:
                record_write(call, "step", parameter)
    return result


@method(OPTIMIZER, "state_dict load_state_dict")
def _state(_: Call) -> Value:
    return Unknown("an optimizer's state")
