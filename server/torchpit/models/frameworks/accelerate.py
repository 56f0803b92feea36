"""Hugging Face Accelerate. Its launcher chooses the devices and precision of what it prepares."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.devices import Device
from torchpit.facts.dims import unknown_size
from torchpit.facts.events.core import Unseen
from torchpit.facts.events.loading import LoaderSharded
from torchpit.facts.events.modules import Collective
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Instance, is_instance
from torchpit.facts.ranks import LOCAL_RANK, RANK, WORLD_SIZE
from torchpit.facts.sequences import Tuple
from torchpit.facts.values import FALSE, NONE, TRUE, Const, Unknown, integer
from torchpit.models.kit.registry import getter, library_class, lookup, method
from torchpit.models.kit.unseen import call_unseen, opaque_result
from torchpit.models.torch.autograd.precision import unknown_autocast
from torchpit.models.torch.autograd.runtime import neutral_context
from torchpit.models.torch.data.wrappers import own
from torchpit.models.torch.nn.calling import MAY_AUTOCAST
from torchpit.models.torch.nn.module import move
from torchpit.models.torch.nn.opaque import backward_of_loss
from torchpit.models.torch.nn.tree import is_module
from torchpit.models.torch.nn.utilities import clip_norm, clip_values
from torchpit.models.torch.nn.wrappers import map_tensors, placed
from torchpit.models.torch.ops.casts import Destination

ACCELERATOR = library_class("accelerate.Accelerator accelerate.accelerator.Accelerator")
_SHARD = Class("DataLoaderShard", has_unknown_base=True)
_LOADER, _DEVICE, _CASTS = "<loader>", "<device>", "<casts>"


def set_up(call: LiveCall, device: str, *, casts: bool = False) -> Value:
    """`device` is the kind that the usual run gets."""
    if call.args and isinstance(call.args[0], Instance):
        call.world.heap.write(call.args[0], Instance.IS_OPEN, TRUE)
        call.world.heap.write(call.args[0], _DEVICE, Const(device))
        call.world.heap.write(call.args[0], _CASTS, Const(casts))
    return NONE


@method(ACCELERATOR, "__init__")
def _init(call: LiveCall) -> Value:
    asked = (*call.args[5:], call.kwargs.get("cpu", FALSE))[0]
    wants_cpu = call.world.decide(call.machine.truth(asked, call))
    is_on_cpu = wants_cpu if isinstance(wants_cpu, bool) else wants_cpu.usually
    return set_up(call, "cpu" if is_on_cpu else "cuda")


def _prepared(call: LiveCall, value: Value) -> Value:
    loader = lookup("torch.utils.data.DataLoader")
    if isinstance(value, Instance) and is_module(value):
        move(
            call, value, Destination(changes_device=True, changes_dtype=own(call, _CASTS) != FALSE)
        )
        call.world.heap.write(value, MAY_AUTOCAST, TRUE)
        call.world.heap.write(value, Instance.IS_OPEN, TRUE)  # it may be wrapped
    elif isinstance(loader, Class) and is_instance(value, loader):
        call.world.emit(LoaderSharded(call.record, value))
        shard = Instance(_SHARD, call.record)
        shard.slots[_LOADER] = value
        return shard
    elif isinstance(value, Unknown):
        prepared = call_unseen(call.with_args(value), "prepare")
        prepared.aliases = value.aliases
        return prepared
    return value


@method(ACCELERATOR, "prepare")
def prepare(call: LiveCall) -> Value:
    if call.rest or len(call.args) < 2:
        return call_unseen(call, "prepare", Tuple(call.rest))
    world = call.world
    prepared = [world.each_alternative(v, lambda one: _prepared(call, one)) for v in call.args[1:]]
    return prepared[0] if len(prepared) == 1 else Tuple(prepared)


@method(ACCELERATOR, "prepare_model prepare_optimizer prepare_scheduler prepare_data_loader")
def _prepare_one(call: LiveCall) -> Value:
    return prepare(call.forwarded(*call.args[:2]))


@method(_SHARD, "__iter__")
def _batches(call: LiveCall) -> Value:
    shard = call.argument(0)
    loader = shard.get(_LOADER) if isinstance(shard, Instance) else Unknown("a loader")

    def run(body: Callable[[Value], None]) -> None:
        def each(batch: Value) -> None:
            body(map_tensors(call.world, batch, lambda tensor: placed(call, tensor, None)))

        # A prepared loader counts its runs, and tells its sampler.
        _set_epoch(call, loader, "sampler")
        _set_epoch(call, loader, "batch_sampler", "sampler")
        call.machine.for_each(loader, each, call)

    return call.world.closures.lazy(run, loader)


def _set_epoch(call: LiveCall, owner: Value, *path: str) -> Value:
    def follow(one: Value) -> Value:
        if isinstance(one, Instance) and path:
            _set_epoch(call, one.get(path[0]), *path[1:])
        elif isinstance(one, Instance) and one.cls.find("set_epoch") is not ABSENT:
            call.run_method(one, "set_epoch", integer(unknown_size(minimum=0)))
        return NONE

    return call.world.each_alternative(owner, follow)


method(_SHARD, "__len__")(lambda _: integer(unknown_size()))


@method(ACCELERATOR, "wait_for_everyone gather gather_for_metrics reduce pad_across_processes")
def collective(call: LiveCall) -> Value:
    call.world.emit(Collective(call.record, call.site.callee or "gather", has_own_group=False))
    return opaque_result(call, "values from every process")


method(ACCELERATOR, "backward")(backward_of_loss)
method(ACCELERATOR, "clip_grad_norm_")(lambda call: clip_norm(call.forwarded(*call.args[1:])))
method(ACCELERATOR, "clip_grad_value_")(lambda call: clip_values(call.forwarded(*call.args[1:])))
method(ACCELERATOR, "unwrap_model")(lambda call: (*call.args[1:], Unknown("a module"))[0])
method(ACCELERATOR, "autocast")(unknown_autocast)
method(ACCELERATOR, "main_process_first local_main_process_first")(neutral_context)
method(ACCELERATOR, "print log init_trackers end_training save save_state save_model")(
    lambda _: NONE
)
getter(ACCELERATOR, "num_processes")(lambda _: integer(WORLD_SIZE))
getter(ACCELERATOR, "process_index")(lambda _: integer(RANK))
getter(ACCELERATOR, "local_process_index")(lambda _: integer(LOCAL_RANK))
getter(ACCELERATOR, "is_main_process")(
    lambda call: call.machine.operate("eq", integer(RANK), Const(0), call)
)
getter(ACCELERATOR, "is_local_main_process")(
    lambda call: call.machine.operate("eq", integer(LOCAL_RANK), Const(0), call)
)


@method(ACCELERATOR, "accumulate no_sync")
def _accumulate(call: LiveCall) -> Value:
    """Inside, the optimizer may skip `step` and `zero_grad`."""
    call.world.emit(Unseen(call.record, "accumulate", call.args))
    return neutral_context(call)


@getter(ACCELERATOR, "device")
def launchers_device(call: LiveCall) -> Value:
    device = Unknown("the device that the launcher chose", Device)
    device.default = own(call, _DEVICE)
    return device
