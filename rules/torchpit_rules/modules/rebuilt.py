"""Layers that `forward` builds anew in every call."""

from __future__ import annotations

import re

from torchpit.query import Site, events, modules, order, symbols, syntax, values
from torchpit.rulekit import Context, Edit, Fix, InsertStatement, MoveStatement, Replace
from torchpit_rules.modules.unregistered import Unregistered, is_handled

# These work without training, and are often made where they are needed.
_USEFUL_UNTRAINED = ("LayerNorm", "GroupNorm", "RMSNorm", "InstanceNorm", "PReLU")
_REGISTERING = ("setattr", "__setattr__", "add_module", "register_module")
_WEIGHTS = ("weight", "bias", "state_dict", "load_state_dict", "init", "apply")


def built_in_forward(call: events.ModuleCall, ctx: Context) -> Unregistered | None:
    layer, making = call.module, call.module.made_by
    if making is None or call.records_graph is False:
        return None
    owner = modules.forward_around(making)
    if owner is None or modules.module_running(making) is not owner:
        return None
    weights = modules.weights_of(layer)
    if not all(modules.is_made_within(weight, making.site) for weight in weights):
        return None
    if (
        _works_untrained(layer)
        or is_handled([layer], ctx)
        or order.has_escaped(ctx.trace, layer, call)
    ):
        return None
    function = syntax.function_of(making.site)
    if function is None or _sets_weights(function, making.site, ctx):
        return None  # a fixed filter, whose weights are set by hand
    shared = {outer.site for outer in call.call.stack()}
    steps = (step.site for step in making.stack() if step.site not in shared)
    if call.site not in syntax.ancestors(making.site) and any(map(_runs_once, steps)):
        return None
    chains = [outer for outer in syntax.ancestors(making.site) if outer.callee == "Sequential"]
    place, kind = (chains[-1], "Sequential") if chains else (making.site, layer.cls.name)
    message = (
        f"this `{kind}` is built anew, with random weights, in each `forward`, "
        "so it is never trained: build it in `__init__`"
    )
    is_repeated = any(
        function.includes_line(one.loop.line) and one.loop.file is place.file
        for one in call.at.passes
        if one.loop != call.site
    )
    return Unregistered(place, message, [] if is_repeated else _hoisting(place, owner, ctx))


def _works_untrained(layer: values.Instance) -> bool:
    """Each weight is that of a norm, or starts as ones or zeros, as a norm's does."""
    weights = set(modules.weights_of(layer))
    for part in modules.modules_in(layer):
        if any(cls.site is None and cls.name.startswith(_USEFUL_UNTRAINED) for cls in part.cls.mro):
            weights -= set(modules.weights_of(part))
    makings = map(modules.making_of, weights)
    return all(making and symbols.calls(making.site, "ones", "zeros") for making in makings)


def _sets_weights(function: Site, making: Site, ctx: Context) -> bool:
    """Itself, or in a helper."""
    called = {call.callee or "" for call in symbols.calls(function)} - {making.callee}
    helpers = (symbols.definitions(ctx.trace.files, name) for name in called if name)
    return bool(symbols.external([function, *(f for found in helpers for f in found)], *_WEIGHTS))


def _runs_once(making: Site) -> bool:
    """Whether what is made here may be kept, so that only the first call builds it."""
    function, sides = syntax.function_of(making), syntax.sides_of(syntax.statement_of(making))
    tests = syntax.tests_within(function) if function else []
    if function and tests and symbols.calls(function, *_REGISTERING):
        return True
    if sides is None or "." in sides[0].code or "[" in sides[0].code:
        is_looked_up = sides is not None and any(sides[0].code in test.code for test in tests)
        return is_looked_up or bool(syntax.tests_around(making))
    return False


def _hoisting(making: Site, owner: values.Instance, ctx: Context) -> list[Fix]:
    """Only if all that the layer is built from is there at the end of `__init__`."""
    built, methods = modules.building_of(ctx.trace, owner), modules.methods_of(owner)
    constructor, function = methods.get("__init__"), syntax.function_of(making)
    if built is None or constructor is None or function is None:
        return []
    if constructor not in syntax.block_of(function) or "\n" in making.text:
        return []
    names = {name.code for name in symbols.variables(making)}
    if not names <= {"self", "nn", "torch"} or syntax.tests_around(making):
        return []
    if not built.attributes.keys() >= {*re.findall(r"\bself\.(\w+)", making.text)}:
        return []
    last, target = syntax.body_of(constructor)[-1], syntax.assigned_to(making)
    if re.search(r"self\.(to|cuda)\(|\breturn\b|optim", constructor.code):
        return []
    edits: tuple[Edit, ...] = (MoveStatement(making, last, after=True),)
    if target is None or not target.text.startswith("self."):
        before = making.file.lines.between(function.span.start, making.span.start)
        number = before.count(f"{making.callee}(") + 1
        name = f"self.{symbols.name_of(function)}_{making.callee}{number}".lower()
        edits = (
            InsertStatement(last, f"{name} = {making.text}", after=True),
            Replace(making, name),
        )
    return [Fix("Build it in `__init__`", edits)]
