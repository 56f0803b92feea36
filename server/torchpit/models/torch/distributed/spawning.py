"""Follows a function into the process or thread that runs it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import PathEnds
from torchpit.facts.events.loading import SharingStrategySet, StartMethodSet
from torchpit.facts.events.modules import Spawn
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance, is_instance
from torchpit.facts.ranks import LOCAL_RANK
from torchpit.facts.sequences import Tuple
from torchpit.facts.values import FALSE, NONE, TRUE, Const, Dict, External, Unknown, integer
from torchpit.models.kit.registry import function, library_class, method
from torchpit.models.torch.autograd.modes import run_in_modes
from torchpit.models.torch.nn.module import perhaps

START_METHOD = "<start method>"  # a slot of the modes, and of a context
_WORKER = Class("Worker")
_PROCESS = library_class("multiprocessing.Process torch.multiprocessing.Process", _WORKER)
library_class("threading.Thread", _WORKER)
_CONTEXT = Class("Context", attributes={"Process": _PROCESS})
_FRESH_MODES: dict[str, Value] = {"grad": TRUE, "inference": FALSE, "autocast": FALSE}


def in_process(call: LiveCall, run: Callable[[], Value]) -> None:
    """The parent sees nothing of what the child changes, and goes on if the child exits."""
    world = call.world
    mark, guard = world.heap.mark(), world.guard
    with suppress(PathEnds):
        run()
    world.heap.undo(mark)
    world.guard = guard


def _invoke(call: LiveCall, target: Value, args: Value, kwargs: Value, *first: Value) -> Value:
    items = call.machine.items(args, call)
    listed = next((i for i, item in enumerate(items) if not isinstance(item, Value)), len(items))
    inner = call.with_args(*first, *(item for item in items[:listed] if isinstance(item, Value)))
    inner.rest = items[listed:]
    entries = kwargs.entries() if isinstance(kwargs, Dict) else {}
    inner.kwargs = {str(key.value): v for key, v in entries.items() if isinstance(key, Const)}
    has_more = kwargs.is_open if isinstance(kwargs, Dict) else kwargs != NONE
    inner.has_unknown_args = bool(inner.rest) or has_more
    return call.machine.invoke(target, inner)


def _given(call: LiveCall, names: tuple[str, ...]) -> dict[str, Value]:
    missing = {"args": Unknown("arguments") if call.has_unknown_args else Tuple()}
    return missing | dict(zip(names, call.args, strict=False)) | call.kwargs


@function("torch.multiprocessing.spawn torch.multiprocessing.spawn.spawn")
@function("torch.multiprocessing.start_processes")
def _spawn(call: LiveCall) -> Value:
    given = _given(call, ("fn", "args"))
    target = given.get("fn", Unknown("a function"))
    call.world.emit(Spawn(call.record, target, is_process=True))

    def run() -> Value:
        return _invoke(call, target, given["args"], NONE, integer(LOCAL_RANK))

    # The children of a spawned process are spawned too.
    modes = {**_FRESH_MODES, START_METHOD: given.get("start_method", Const("spawn"))}
    in_process(call, lambda: run_in_modes(call, modes, run))
    return Unknown("the processes, or None")


@method(_WORKER, "__init__")
def _init(call: LiveCall) -> Value:
    given = _given(call, ("self", "group", "target", "name", "args", "kwargs"))
    if isinstance(worker := given.get("self"), Instance):
        for name in ("target", "args", "kwargs"):
            call.world.heap.write(worker, f"_{name}", given.get(name, NONE))
        call.world.heap.write(worker, Instance.IS_OPEN, TRUE)
    return NONE


@method(_WORKER, "run")
def _run(call: LiveCall) -> Value:
    if call.args and isinstance(worker := call.args[0], Instance):
        target, args, kwargs = (worker.get(name) for name in ("_target", "_args", "_kwargs"))
        if target != NONE:
            _invoke(call, target, args, call.world.resolve(kwargs))
    return NONE


@method(_WORKER, "start")
def _start(call: LiveCall) -> Value:
    worker = call.args[0] if call.args else Unknown("a worker")
    is_process = is_instance(worker, _PROCESS)
    call.world.emit(Spawn(call.record, worker, is_process))

    def run() -> Value:
        return run_in_modes(call, _FRESH_MODES, lambda: call.run_method(worker, "run"))

    if is_process:
        in_process(call, run)
    else:  # at any later line, it may or may not have finished
        perhaps(call, run)
    return NONE


method(_WORKER, "join terminate kill close")(lambda _: NONE)
method(_WORKER, "is_alive")(lambda _: Unknown("a flag", bool))


@function("multiprocessing.get_context torch.multiprocessing.get_context")
def _context(call: LiveCall) -> Value:
    context = Instance(_CONTEXT, call.record)
    context.slots[START_METHOD] = _given(call, ("method",)).get("method", NONE)
    return context


@function("multiprocessing.set_start_method torch.multiprocessing.set_start_method")
def _set_start_method(call: LiveCall) -> Value:
    given = _given(call, ("method", "force"))
    call.world.heap.write(call.world.modes, START_METHOD, given.get("method", Unknown("a name")))
    call.world.emit(StartMethodSet(call.record, given.get("force", FALSE) != FALSE))
    return NONE


@function("torch.multiprocessing.set_sharing_strategy")
def _set_sharing_strategy(call: LiveCall) -> Value:
    strategy = _given(call, ("new_strategy",)).get("new_strategy", NONE)
    call.world.emit(SharingStrategySet(call.record, call.world.resolve(strategy)))
    return NONE


function("multiprocessing.cpu_count torch.multiprocessing.cpu_count")(
    lambda call: call.run(External("os.cpu_count"))
)
