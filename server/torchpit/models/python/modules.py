"""Modules as values: `importlib`, `sys.path`, and a module's variables as a dict."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Instance, Scope
from torchpit.facts.values import NONE, Const, Unknown, boolean
from torchpit.models.kit.by_name import default_of, look_up
from torchpit.models.kit.conversions import as_text
from torchpit.models.kit.registry import function, lookup, method
from torchpit.models.kit.unseen import call_unseen

_VARIABLES = Class("dict", has_unknown_base=True)
_MODULE = "<module>"


def variables_of(call: LiveCall, module: Value) -> Instance:
    """Its `__dict__`. The keys cannot be listed, as that would run every import."""
    variables = Instance(_VARIABLES, call.record)
    variables.slots[_MODULE] = module
    return variables


@function("globals")
def _globals(call: LiveCall) -> Value:
    scope: Scope = call.scope
    while scope.parent is not None:
        scope = scope.parent
    return variables_of(call, scope)


def _on_module(call: LiveCall, builtin: str, *more: Value) -> Value:
    variables = call.args[0]
    module = variables.get(_MODULE) if isinstance(variables, Instance) else Unknown("a module")
    return call.run(lookup(f"builtins.{builtin}"), module, *call.args[1:], *more)


method(_VARIABLES, "__getitem__")(lambda call: _on_module(call, "getattr"))
method(_VARIABLES, "__setitem__")(lambda call: _on_module(call, "setattr"))
method(_VARIABLES, "__contains__")(lambda call: _on_module(call, "hasattr"))
method(_VARIABLES, "get", needs=2)(
    lambda call: _on_module(call, "getattr", *[NONE][len(call.args) - 2 :])
)
method(_VARIABLES, "keys")(lambda call: call.args[0])
method(_VARIABLES, "__iter__")(lambda _: Unknown("the names in a module"))
method(_VARIABLES, "__bool__")(lambda _: boolean(True))


@function("importlib.import_module")
def _import_module(call: LiveCall) -> Value:
    importer = call.machine.importer
    package = call.args[1] if len(call.args) > 1 else call.kwargs.get("package", NONE)

    def find(name: Const) -> Value:
        text = as_text(name) or ""
        is_name = all(text.lstrip(".").split("."))  # a default of "" asks the user for one
        return importer.import_module(call, text, as_text(package)) if is_name else ABSENT

    def load(name: Value) -> Value:
        if isinstance(name, Const) and (module := find(name)) is not ABSENT:
            return module
        if default_of(name) is None:  # as in a package that imports each of its files
            importer.may_import_neighbours(call.site.file)
        return look_up(call, name, find, lambda: call_unseen(call, "import_module"))

    return call.world.each_alternative(call.args[0] if call.args else NONE, load)


@function("sys.path.append sys.path.insert")
def _extend_search_path(call: LiveCall) -> Value:
    if call.args and (ending := _ending(call, call.args[-1])):
        call.machine.importer.search_too(call.site.file, ending, is_first=len(call.args) > 1)
    return NONE


def _ending(call: LiveCall, path: Value) -> str:
    """The constant end of a path. What comes before it is nearly always a folder of the project."""
    path = call.world.resolve(path)
    if not isinstance(path, Unknown):
        return as_text(path) or ""
    names: list[str] = []
    for part in reversed(path.parts):
        if part != Const("__truediv__"):
            names.insert(0, _ending(call, part))
            if not isinstance(part, Const):
                break
    return "/".join(filter(None, (name.strip("/") for name in names)))
