"""`state_dict()` and `load_state_dict()`."""

from __future__ import annotations

from torchpit.domain.calls import Call
from torchpit.domain.escapes import escape
from torchpit.domain.heap import Value
from torchpit.domain.objects import Class, Instance
from torchpit.domain.sequences import Tuple
from torchpit.domain.tensors import Facts, Tensor
from torchpit.domain.training_events import StateLoad, StateTaken
from torchpit.domain.values import FALSE, NONE, TRUE, Const, Unknown
from torchpit.library.arguments import Arguments
from torchpit.library.classes import DICT, MODULE
from torchpit.library.nn.module import this_module
from torchpit.library.nn.tree import walk
from torchpit.library.nn.wrappers import unwrapped
from torchpit.library.registry import method
from torchpit.library.results import new_leaf
from torchpit.library.rows import attempt, takes

# What is not said of it here is what holds of a dict with unknown keys.
_STATE = Class("OrderedDict", (DICT,))
_CONTENTS = "<contents>"


class ModuleState(Value):
    """What a state dict holds. Code that gets the dict cannot reach the module through it."""

    __slots__ = ("is_live", "module", "prefix", "tensors")

    def __init__(
        self, module: Value, prefix: str, tensors: dict[str, Facts], is_live: bool
    ) -> None:
        self.module = module  # without its wrappers
        self.prefix = prefix  # what the wrappers put before each key, such as "module."
        self.tensors = tensors  # some of its entries
        self.is_live = is_live  # it shares the module's memory


def module_state(value: Value) -> ModuleState | None:
    """What `value` holds, if it is a state dict whose entries nothing has changed."""
    contents = value.get(_CONTENTS) if isinstance(value, Instance) and not value.is_open else None
    return contents if isinstance(contents, ModuleState) else None


def _new_state(call: Call, contents: ModuleState) -> Instance:
    state = Instance(_STATE, call)
    state.slots[_CONTENTS] = contents
    return state


@method(MODULE, "state_dict")
def _state_dict(call: Call) -> Value:
    module = call.args[0] if call.args else NONE
    if not isinstance(module, Instance) or len(call.args) > 1 or call.kwargs:
        return Unknown("a module's state")
    tensors = {
        name: value.facts for name, value, _ in walk(module) if name and isinstance(value, Tensor)
    }
    state = _new_state(call, ModuleState(*unwrapped(call.world, module), tensors, is_live=True))
    call.world.emit(StateTaken(call, module, state))
    return state


@method(_STATE, "__getitem__")
def _entry(call: Call) -> Value:
    contents = module_state(call.args[0]) if call.args else None
    key = call.world.resolve(call.args[-1]) if call.args else NONE
    facts = contents.tensors.get(key.value) if contents and isinstance(key, Const) else None
    if facts is None:
        return Unknown("an entry of a state dict")
    # The module may have moved since, and a file may have been loaded to anywhere.
    return new_leaf(call, facts.shape, facts.dtype, None, layout=None)


@method(_STATE, "__deepcopy__")
def _copy(call: Call) -> Value:
    contents = module_state(call.args[0]) if call.args else None
    if contents is None:
        return Unknown("a module's state")
    return _new_state(call, ModuleState(contents.module, contents.prefix, contents.tensors, False))


@method(_STATE, "__setitem__ __delitem__ pop popitem setdefault update clear")
def _change(call: Call) -> Value:
    if call.args and isinstance(call.args[0], Instance):
        call.world.heap.write(call.args[0], Instance.IS_OPEN, TRUE)
    return Unknown("an entry of a state dict")


@method(MODULE, "load_state_dict")
@takes("self, state_dict, strict=True, assign=False")
def _load_state_dict(a: Arguments) -> Value:
    if a["assign"] != FALSE:  # the module takes the loaded tensors, with their devices and dtypes
        escape(a.world, [this_module(a)])
    result = Tuple((Unknown("keys"), Unknown("keys")), ("missing_keys", "unexpected_keys"))
    is_strict = attempt(lambda: a.flag("strict"), None)
    a.world.emit(StateLoad(a.call, a["self"], a["state_dict"], is_strict, result))
    return result
