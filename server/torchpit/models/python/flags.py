"""argparse and tyro. A default describes the run with no flags, and stays marked as a default."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import Tuple
from torchpit.facts.values import FALSE, NONE, TRUE, Const, Dict, Unknown, setting
from torchpit.models.kit.classes import FLOAT, INT, STR
from torchpit.models.kit.conversions import as_elements, as_text
from torchpit.models.kit.registry import function, library_class, method
from torchpit.models.kit.unseen import call_unseen
from torchpit.models.python.classes import LISTED, NAMESPACE

_PARSER = library_class("argparse.ArgumentParser")
_OPTIONS = "<options>"
_TYPES: dict[Value, type] = {INT: int, FLOAT: float, STR: str}
_DEFAULT_OF_ACTION: dict[Value, Value] = {Const("store_true"): FALSE, Const("store_false"): TRUE}


def _options(call: LiveCall) -> Dict:
    parser = call.args[0]
    options = parser.get(_OPTIONS) if isinstance(parser, Instance) else None
    return options if isinstance(options, Dict) else Dict(is_open=True)


@method(_PARSER, "__init__")
def _init(call: LiveCall) -> Value:
    if isinstance(call.args[0], Instance):
        parents = as_elements(call.world, call.kwargs.get("parents", Tuple()))
        inherited = [
            _options(call.forwarded(one)) for one in ([NONE] if parents is None else parents)
        ]
        entries = {name: value for own in inherited for name, value in own.entries().items()}
        is_open = call.has_unknown_args or any(own.is_open for own in inherited)
        options = Dict(entries, is_open=is_open)
        call.world.heap.write(call.args[0], _OPTIONS, options)
    return NONE


@method(_PARSER, "add_argument_group add_mutually_exclusive_group")
def _group(call: LiveCall) -> Value:
    return call.args[0]


@method(_PARSER, "add_argument")
def _add_argument(call: LiveCall) -> Value:
    flags = [text for text in map(as_text, call.args[1:]) if text is not None]
    flag = next((flag for flag in flags if flag.startswith("--")), flags[0] if flags else "")
    name = call.kwargs.get("dest", Const(flag.lstrip("-").replace("-", "_")))
    if flag and isinstance(name, Const):
        call.world.heap.write(_options(call), name, _value_of(call, flag))
    else:
        call.world.heap.write(_options(call), Dict.IS_OPEN, TRUE)
    return NONE


def _value_of(call: LiveCall, flag: str) -> Value:
    given = call.kwargs
    action, converter = given.get("action", Const("store")), given.get("type", STR)
    default = call.world.resolve(given.get("default", _DEFAULT_OF_ACTION.get(action, NONE)))
    python_type = None if "nargs" in given or action != Const("store") else _TYPES.get(converter)
    is_always_passed = given.get("required") == TRUE or not flag.startswith("-")
    is_text = as_text(default) is not None
    if is_always_passed or call.has_unknown_args or (is_text and converter is not STR):
        return Unknown("a command-line argument", python_type)
    return setting(flag, default, python_type if "type" in given else None)


@method(_PARSER, "set_defaults")
def _set_defaults(call: LiveCall) -> Value:
    for name, default in call.kwargs.items():
        call.world.heap.write(_options(call), Const(name), setting(f"--{name}", default))
    if call.has_unknown_args:
        call.world.heap.write(_options(call), Dict.IS_OPEN, TRUE)
    return NONE


@method(_PARSER, "parse_args")
def _parse(call: LiveCall) -> Value:
    namespace = Instance(NAMESPACE, call.record)
    namespace.slots.update({key.value: value for key, value in _options(call).entries().items()})
    namespace.slots[Instance.IS_OPEN] = TRUE
    if len(call.args) < 3 and "namespace" not in call.kwargs and not _options(call).is_open:
        namespace.slots[LISTED] = Dict()
    return namespace


@method(_PARSER, "parse_known_args")
def _parse_known(call: LiveCall) -> Value:
    return Tuple((_parse(call), Unknown("the other arguments")))


@function("tyro.cli")
def _fill_in_from_flags(call: LiveCall) -> Value:
    """Each field of a dataclass is a flag."""
    cls = call.args[0] if len(call.args) == 1 and not call.kwargs else NONE
    if not isinstance(cls, Class) or not cls.annotated:
        return call_unseen(call, "cli")
    construction = call.with_args()
    construction.has_unknown_args = True
    return call.machine.invoke(cls, construction)
