"""What a program does with its modules, optimizers and processes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from torchpit.domain.events import Event
from torchpit.domain.heap import Value
from torchpit.domain.objects import Instance
from torchpit.domain.sequences import List, Tuple, exact
from torchpit.domain.tensors import Facts, Tensor
from torchpit.domain.world import World

# The facts of a tensor, those of each element of a tuple or list, or None for anything else.
Snapshot: TypeAlias = "Facts | tuple[Snapshot, ...] | None"


def snapshot(world: World, value: Value, depth: int = 2) -> Snapshot:
    value = world.resolve(value)
    if isinstance(value, Tensor):
        return value.facts
    elements = exact(value.items) if depth and isinstance(value, (Tuple, List)) else None
    return None if elements is None else tuple(snapshot(world, e, depth - 1) for e in elements)


@dataclass(eq=False, repr=False)
class ModuleCall(Event):
    """A module ran. The event follows those of its body; `began` is the time before them."""

    module: Instance
    is_training: bool | None
    records_graph: bool | None
    inputs: tuple[Value, ...]  # positional, then by keyword
    input_facts: tuple[Snapshot, ...]
    output: Value
    output_facts: Snapshot
    began: int
    is_direct: bool = False  # `module.forward(x)`, which skips the hooks


@dataclass(eq=False, repr=False)
class ModeChange(Event):
    """`train()` or `eval()`."""

    module: Instance
    is_training: bool | None


@dataclass(eq=False, repr=False)
class Wrap(Event):
    wrapper: Instance
    module: Value
    kind: str  # "DataParallel", "DistributedDataParallel" or "compile"
    trainable: dict[Tensor, str | None]  # the parameters that surely require grad, by dotted path


@dataclass(eq=False, repr=False)
class WrapperContext(Event):
    wrapper: Value
    name: str  # "join" or "no_sync"


@dataclass(eq=False, repr=False)
class Compile(Event):
    """`torch.compile`, of a module or a function."""

    target: Value


@dataclass(eq=False, repr=False)
class HookRegistration(Event):
    owner: Value
    method: str
    hook: Value


@dataclass(eq=False, repr=False)
class RetainGrad(Event):
    tensor: Tensor


@dataclass(eq=False, repr=False)
class Copy(Event):
    """`copy.deepcopy`."""

    original: Value
    copy: Value


@dataclass(eq=False, repr=False)
class StateTaken(Event):
    """`state_dict()`."""

    owner: Value
    state: Instance


@dataclass(eq=False, repr=False)
class StateLoad(Event):
    """`load_state_dict`."""

    owner: Value
    state: Value
    is_strict: bool | None
    result: Value


@dataclass(eq=False, repr=False)
class NewOptimizer(Event):
    optimizer: Instance
    parameters: tuple[Tensor, ...]  # those that are known
    is_complete: bool


@dataclass(eq=False, repr=False)
class SchedulerStep(Event):
    scheduler: Instance
    optimizer: Value


@dataclass(eq=False, repr=False)
class Clip(Event):
    """`clip_grad_norm_` or `clip_grad_value_`."""

    parameters: tuple[Tensor, ...]  # those that are known
    is_complete: bool


@dataclass(eq=False, repr=False)
class ScalerCall(Event):
    scaler: Instance
    method: str  # "scale", "unscale_", "step" or "update"
    is_enabled: bool | None
    argument: Value  # the loss or the optimizer
    result: Value
    half_parameter: Facts | None = None  # one of the optimizer's that is float16 and is trained


@dataclass(eq=False, repr=False)
class Recomputation(Event):
    """`torch.utils.checkpoint.checkpoint`."""

    function: Value
    inputs: tuple[Snapshot, ...]
    use_reentrant: Value  # `NONE` if it is not passed
    records_graph: bool | None


@dataclass(eq=False, repr=False)
class CustomFunctionCall(Event):
    """`apply` of a user's `autograd.Function`."""

    function: Value
    argument_count: int | None


@dataclass(eq=False, repr=False)
class Synchronize(Event):
    """The host waits for the GPU."""


@dataclass(eq=False, repr=False)
class EmptyCache(Event):
    pass


@dataclass(eq=False, repr=False)
class ProcessGroup(Event):
    """`init_process_group`, or `destroy_process_group`."""

    is_created: bool


@dataclass(eq=False, repr=False)
class Collective(Event):
    """A call that every rank of a group must make."""

    name: str
    has_own_group: bool


@dataclass(eq=False, repr=False)
class Spawn(Event):
    """A function starts in another process or thread. Its events follow."""

    target: Value
    is_process: bool
