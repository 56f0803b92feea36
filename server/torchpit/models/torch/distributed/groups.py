"""`torch.distributed`: set-up, ranks and collectives."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, as_symbol, unknown_integer
from torchpit.facts.events.modules import Collective, ProcessGroup, RankGiven, WrapperContext
from torchpit.facts.heap import Value
from torchpit.facts.ranks import RANK, WORLD_SIZE
from torchpit.facts.sequences import List, Many, length
from torchpit.facts.values import NONE, Unknown, alternatives, boolean, integer
from torchpit.models.kit.conversions import as_dim
from torchpit.models.kit.registry import function
from torchpit.models.torch.autograd.runtime import neutral_context

# The place of `group` among each collective's arguments.
_GROUP_POSITION = {
    "barrier": 0,
    "monitored_barrier": 0,
    "all_reduce": 2,
    "broadcast": 2,
    "all_gather": 2,
    "all_gather_into_tensor": 2,
    "all_gather_object": 2,
    "all_to_all": 2,
    "broadcast_object_list": 2,
    "reduce": 3,
    "gather": 3,
    "gather_object": 3,
    "scatter": 3,
    "scatter_object_list": 3,
    "reduce_scatter": 3,
    "reduce_scatter_tensor": 3,
    "all_to_all_single": 4,
}


def _has_group(call: LiveCall, position: int) -> bool:
    group = (*call.args[position:], call.kwargs.get("group", NONE))[0]
    return call.has_unknown_args or call.world.resolve(group) != NONE


def _receive_objects(call: LiveCall, name: str) -> None:
    """The elements of the list that receives are replaced by whatever the other ranks send."""
    lists = call.args[1:2] if name == "gather_object" else call.args[:1]
    for given in (*lists, *call.kwargs.values()):
        for one in alternatives(call.world.resolve(given)):
            if isinstance(one, List):
                first, later = (Unknown("an object from another rank") for _ in range(2))
                call.world.heap.write(
                    one, List.ITEMS, (Many((first,), (later,), length(one.items)),)
                )


def _collective(name: str, position: int) -> None:
    @function(f"torch.distributed.{name}")
    def handle(call: LiveCall) -> Value:
        call.world.emit(Collective(call.record, name, _has_group(call, position)))
        if "object" in name:
            _receive_objects(call, name)
        return Unknown("a handle to wait on, or None")


for _name, _position in _GROUP_POSITION.items():
    _collective(_name, _position)


def _set_up(call: LiveCall, is_created: bool) -> Value:
    call.world.emit(ProcessGroup(call.record, is_created))
    return NONE


@function("torch.distributed.init_process_group")
def _init_process_group(call: LiveCall) -> Value:
    rank = (*call.args[4:], call.kwargs.get("rank"))[0]
    if rank is not None:
        size = call.world.resolve(call.argument(3, "world_size"))
        call.world.emit(RankGiven(call.record, call.world.resolve(rank), size, is_for_group=True))
        if symbol := as_symbol(as_dim(call.world, rank)):
            symbol.is_rank = True
    return _set_up(call, True)


function("torch.distributed.destroy_process_group")(lambda call: _set_up(call, False))
function(
    " ".join(f"torch.distributed.{n}" for n in ("send", "recv", "isend", "irecv", "new_group"))
)(lambda _: Unknown("a handle"))


def _of_default_group(call: LiveCall, number: Dim) -> Value:
    return integer(unknown_integer() if _has_group(call, 0) else number)


function("torch.distributed.get_rank")(lambda call: _of_default_group(call, RANK))
function("torch.distributed.get_world_size")(lambda call: _of_default_group(call, WORLD_SIZE))


@function("torch.distributed.is_available")
def _is_available(call: LiveCall) -> Value:
    return boolean(call.world.conditions.test("has torch.distributed", usually=True))


@function("torch.distributed.is_initialized")
def _is_initialized(call: LiveCall) -> Value:
    changes = call.world.history(ProcessGroup)
    usually = True if changes and changes[-1].is_created and not changes[-1].at.guard else None
    return boolean(call.world.conditions.test(("has a process group", len(changes)), usually))


@function("torch.distributed.algorithms.Join torch.distributed.algorithms.join.Join")
def _join(call: LiveCall) -> Value:
    for given in (*call.args, *call.kwargs.values())[:1]:
        call.machine.for_each(given, lambda one: _joins(call, one), call)
    return neutral_context(call)


def _joins(call: LiveCall, joinable: Value) -> None:
    call.world.emit(WrapperContext(call.record, joinable, "join"))
