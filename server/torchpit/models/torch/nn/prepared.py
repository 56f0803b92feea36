"""A model as a launcher returns it: in a DDP wrapper if several processes run, and else itself.

That is an `Either`, so `hasattr(model, "module")` and `isinstance(model, DDP)` are tests of the
number of processes. But both arms compute the same, so a call or a read goes to the model alone.
What only one of the two has is a fault for the other launch, after which the run goes on.
"""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.engine.paths import subjects_of
from torchpit.facts.assumptions import (
    IN_ONE_PROCESS,
    WITH_SEVERAL_PROCESSES,
    Assumptions,
    guess,
    only_if,
)
from torchpit.facts.conditions import Test
from torchpit.facts.dims import Symbol
from torchpit.facts.faults.modules import PreparedModelLacks
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.launches import GPU_COUNT
from torchpit.facts.objects import Class, Instance
from torchpit.facts.ranks import WORLD_SIZE, rank_tests
from torchpit.facts.values import TRUE, Const, Either
from torchpit.models.kit.classes import MODULE
from torchpit.models.kit.conversions import as_text
from torchpit.models.kit.registry import method
from torchpit.models.torch.nn.wrappers import DISTRIBUTED, is_wrappers_own

_WRAPPER = Class("DistributedDataParallel", (DISTRIBUTED,))
# Of a model: the call that may have wrapped it, or True if its wrapper hides nothing, as Fabric's.
WRAPPED_IN = "<wrapped in>"
_OTHER_LAUNCH = guess("no test keeps this launch from here")


def several_processes(call: LiveCall) -> Test:
    """The test that `accelerator.num_processes > 1` is too."""
    return call.world.conditions.test((">", WORLD_SIZE - 1))


def perhaps_wrapped(call: LiveCall, module: Instance) -> Value:
    wrapper = Instance(_WRAPPER, call.record)
    wrapper.slots.update({"training": TRUE, "module": module, Instance.STANDS_FOR: TRUE})
    call.world.heap.write(module, WRAPPED_IN, Const(call.record))
    return call.world.resolve(Either(several_processes(call), wrapper, module))


def _may_pick_the_launch(test: Test) -> bool:
    """All but a test of the rank, or of counters and sizes alone."""
    subjects = list(subjects_of(test.condition))
    machine = {*WORLD_SIZE.symbols, *GPU_COUNT.symbols}
    is_counting = bool(subjects) and all(
        isinstance(one, Symbol) and one not in machine for one in subjects
    )
    is_setting = bool(test.condition.assumptions) and all(
        isinstance(one, Symbol) and one.assumptions for one in subjects
    )
    return not rank_tests([test]) and (is_setting or not is_counting)


def _fail(call: LiveCall, module: Instance, name: str, assumed: Assumptions) -> None:
    made = call.world.resolve(module.get(WRAPPED_IN))
    if isinstance(made, Const):
        guard = call.world.guard - {several_processes(call).negated}
        tests = (test for test in guard if not call.world.is_precondition(test))
        assumed += only_if(any(map(_may_pick_the_launch, tests)), _OTHER_LAUNCH)
        call.world.emit(
            PreparedModelLacks(call.record, module, name, made.value, assumptions=assumed)
        )


def has_wrappers_module(owner: Value, name: str) -> bool:
    """Whether this is `.module` of a prepared model that has no such attribute of its own."""
    if name != "module" or not isinstance(owner, Instance) or owner.get(WRAPPED_IN) is ABSENT:
        return False
    return owner.get(name) is ABSENT and owner.cls.find(name) is ABSENT


def read_module(call: LiveCall, module: Instance) -> Value:
    if module.get(WRAPPED_IN) != TRUE and call.world.decide(several_processes(call)) is not True:
        _fail(call, module, "module", (IN_ONE_PROCESS,))
    return module


def read_through(call: LiveCall, module: Instance, name: str) -> Value:
    """An attribute of the model or its wrapper, whichever it is."""
    is_inside = module.get(name) is not ABSENT or module.cls.find(name) is not ABSENT
    is_shared = MODULE.find(name) is not ABSENT or name in ("training", "forward", "module")
    if is_inside and not is_shared and not is_wrappers_own(name):
        _fail(call, module, name, (WITH_SEVERAL_PROCESSES,))
    is_wrappers = DISTRIBUTED.find(name) is not MODULE.find(name) or is_wrappers_own(name)
    if not is_inside and name != "module" and is_wrappers:
        return call.machine.attribute(Instance(DISTRIBUTED, call.record), name, call)
    return call.machine.attribute(module, name, call)


@method(_WRAPPER, "<member>")
def _from_inside(call: LiveCall) -> Value:
    wrapper, name = call.args[0], as_text(call.args[1]) or ""
    module = wrapper.get("module") if isinstance(wrapper, Instance) else ABSENT
    return read_through(call, module, name) if isinstance(module, Instance) else ABSENT
