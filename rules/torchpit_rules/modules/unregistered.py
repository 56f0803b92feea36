"""The ways in which a module can own weights that its `parameters()` does not list."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchpit.query import (
    Site,
    events,
    modules,
    order,
    symbols,
    syntax,
    tensors,
    training,
    values,
    variables,
)
from torchpit.rulekit import Context, Fix, Replace, spelling_of

_LOST = "so `parameters()` omits it and it is never trained"
_INHERITED_CALL = re.compile(r"self\.\w+\(\)$|super\(.*?\)\.__init__\(")
_LOADS_WEIGHTS = re.compile(r"\S+\.(weight|bias)(\.data)?( = |\.copy_\()")
_REGISTERING = ("add_module", "register_module", "register_parameter")
_TAKE_PARAMETERS = ("parameters", "named_parameters", "add_param_group", "param_groups")
_COLLECTING = ("append", "extend", "ModuleList", "ModuleDict", "ParameterList", "ParameterDict")
_ONLY_COMPUTE = re.compile(r"(builtins|copy|einops|math|numpy|torch(?!\.optim))\.")
_MOVES = ("to", "cuda", "float", "double", "half", "type")


class Unregistered(NamedTuple):
    place: Site
    message: str
    fixes: list[Fix]


def is_handled(parts: Sequence[values.Instance | tensors.Tensor], ctx: Context) -> bool:
    """The program hands them to an optimizer itself, or another module registers them."""
    weights = [weight for part in parts for weight in modules.weights_of(part)]
    inner = {m for p in parts if isinstance(p, values.Instance) for m in modules.modules_in(p)}
    builds = ctx.trace.events(events.ModuleBuilt)
    optimizers = ctx.trace.events(events.NewOptimizer)
    steps = ctx.trace.events(events.Step)
    holders = [
        *(optimizer.parameters for optimizer in optimizers),
        *(step.parameters or () for step in steps),
        *(built.parameters for built in builds if built.module not in inner),
    ]
    return not weights or any(weight in held for held in holders for weight in weights)


def _assignments(built: events.ModuleBuilt, name: str) -> list[Site]:
    classes = [cls.site for cls in built.module.cls.mro if cls.site is not None]
    return list(filter(syntax.is_assigned, symbols.attributes(classes, name)))


def _assigned_value(target: Site) -> Site | None:
    sides = syntax.sides_of(syntax.statement_of(target))
    return sides[1] if sides and sides[0] == target else None


def _may_be_handled_unseen(built: events.ModuleBuilt, name: str, ctx: Context) -> bool:
    """Other code takes the member by name, or the class lists its parameters in its own way."""
    if {"parameters", "named_parameters"} & {*modules.methods_of(built.module)}:
        return True
    for site in symbols.members(ctx.trace.files, name):
        statement = syntax.statement_of(site)
        if _LOADS_WEIGHTS.match(statement.code):
            continue
        if statement.code.startswith("for ") and symbols.calls(statement, *_REGISTERING):
            return True
        is_container = not isinstance(built.attributes[name], tensors.Tensor)
        if not syntax.is_assigned(site) and _may_reach_optimizer(site, is_container):
            return True
    return False


def _may_reach_optimizer(member: Site, is_container: bool) -> bool:
    """Its parameters are listed, or it goes into another list or to an imported function."""
    user, statement = syntax.user_of(member), syntax.statement_of(member)
    if user.callee in _COLLECTING:
        return user.receiver != member
    if symbols.attributes(statement, *_TAKE_PARAMETERS) or symbols.strings(statement, "params"):
        return True
    if syntax.elements_of(user) is not None:
        return _may_reach_optimizer(user, is_container=True)
    if user.callee is not None:
        function = symbols.function_called(user)
        return function is not None and not _ONLY_COMPUTE.match(function)
    if syntax.is_loop(user):
        reads = (variables.reads_of(target) or () for target in syntax.targets_of(member))
        return any(
            _may_reach_optimizer(read, is_container=False) for some in reads for read in some
        )
    is_read_only = (
        syntax.subscripted(user)
        or syntax.is_condition(member)
        or user.code.startswith(f"{member.code}.")
    )
    return is_container and not is_read_only


def in_containers(built: events.ModuleBuilt, ctx: Context) -> Iterator[Unregistered]:
    for name, parts in built.strays.items():
        own = [part for part in parts if modules.is_made_within(part, built.site)]
        if is_handled(own, ctx):
            continue
        if all(_is_only_evaluated(part, ctx) for part in own):
            continue
        targets = _assignments(built, name)
        value = _assigned_value(targets[0]) if len(targets) == 1 else None
        # A list of one is the usual way to keep a module out of `state_dict` on purpose.
        if not targets or (value and len(parts) == len(syntax.elements_of(value) or ()) == 1):
            continue
        if _may_be_handled_unseen(built, name, ctx):
            continue
        if _is_handed_out(built, own, ctx) or _only_serves_constructor(built, name, ctx):
            continue
        container = built.attributes[name]
        is_dict = isinstance(container, values.Dict)
        kind = "dict" if is_dict else "tuple" if isinstance(container, values.Tuple) else "list"
        are_layers = isinstance(own[0], values.Instance)
        message = (
            f"`{name}` is a plain {kind}, so `parameters()`, `to()` and `state_dict()` miss "
            f"its {'layers' if are_layers else 'parameters'}, which are never trained"
        )
        wrapper = f"{'Module' if are_layers else 'Parameter'}{'Dict' if is_dict else 'List'}"
        fits = value is not None and _can_wrap(container, are_layers, name)
        yield Unregistered(targets[0], message, _wrapping(value, wrapper) if value and fits else [])


def _only_serves_constructor(built: events.ModuleBuilt, name: str, ctx: Context) -> bool:
    """A table of choices: the constructor takes one out, and no other code reads it."""

    def is_building(site: Site) -> bool:
        return syntax.function_name(site) == "__init__"

    def is_in_helper(site: Site) -> bool:
        uses = symbols.members(ctx.trace.files, syntax.function_name(site) or "<module>")
        return bool(uses) and all(map(is_building, uses))

    reads = [s for s in symbols.members(ctx.trace.files, name) if not syntax.is_assigned(s)]
    if not all(is_building(read) or is_in_helper(read) for read in reads):
        return False
    users = map(syntax.user_of, reads)
    return any(
        (syntax.subscripted(user) or user.callee == "get") and not syntax.is_assigned(user)
        for user in users
    )


def _is_handed_out(
    built: events.ModuleBuilt, parts: list[values.Instance | tensors.Tensor], ctx: Context
) -> bool:
    """A base class's own methods, such as `save_hyperparameters()`, register no list."""
    for unseen in order.earlier(ctx.trace, events.Unseen, built):
        is_inherited = _INHERITED_CALL.match(unseen.site.code)
        if not is_inherited and any(call.site == built.site for call in unseen.call.stack()):
            given = set(map(id, training.given_to(unseen)))
            if unseen.is_hole or any(id(part) in given for part in parts):
                return True
    return False


def _is_only_evaluated(part: values.Instance | tensors.Tensor, ctx: Context) -> bool:
    calls = [c for c in ctx.trace.events(events.ModuleCall) if c.module is part]
    return bool(calls) and all(call.records_graph is False for call in calls)


def _can_wrap(container: object, are_layers: bool, name: str) -> bool:
    if name in ("modules", "children", "parameters", "buffers"):
        return False
    if isinstance(container, values.Dict):
        keys = [getattr(key, "value", None) for key in container.entries()]
        parts = list(container.entries().values())
        reserved = ("train", "eval", "type", "to", "forward", "keys", "values", "items", "update")
        if not all(isinstance(k, str) and k and "." not in k and k not in reserved for k in keys):
            return False
    elif isinstance(container, values.List | values.Tuple):
        parts = list(values.samples(container.items))
    else:
        return False
    return all(modules.is_module(p) if are_layers else isinstance(p, tensors.Tensor) for p in parts)


def _wrapping(value: Site, wrapper: str) -> list[Fix]:
    name = spelling_of(f"torch.nn.{wrapper}", value)
    if value.text in ("[]", "{}", "list()", "dict()"):
        edit = Replace(value, f"{name.code}()")
    elif value.is_dotted_name and _grows_afterwards(value):
        return []  # the wrapper copies the list
    else:
        edit = Replace(value, f"{name.code}({{0}})", (value,))
    return [Fix(f"Use `{name.code}`", (edit, *name.imports))]


def _grows_afterwards(variable: Site) -> bool:
    function = syntax.function_of(variable)
    later = (s for s in syntax.body_of(function or variable) if s.span.end > variable.span.end)
    return any(variable.code in variables.names_read(statement) for statement in later)


def plain_tensors(
    built: events.ModuleBuilt, ctx: Context, *, is_needed: bool
) -> Iterator[Unregistered]:
    """`is_needed`: the module has no parameters at all, and an optimizer asks for some."""
    for name, tensor in built.attributes.items():
        if not isinstance(tensor, tensors.Tensor) or tensor.is_parameter:
            continue
        making, facts = modules.making_of(tensor), tensor.facts
        if making is None or facts.requires_grad is False or tensor.is_buffer:
            continue
        target = syntax.assigned_to(making.site)
        if (
            target is None
            or symbols.attributes(target, name)[:1] != [target]
            or is_handled([tensor], ctx)
        ):
            continue
        lost = [
            site
            for site in (making.site.receiver, *(site for site, _ in making.written))
            if site is not None and site.callee == "Parameter"
        ]
        is_weight = (
            facts.is_leaf and facts.requires_grad and (is_needed or _is_weight(making.site, ctx))
        )
        if not (lost or is_weight) or not built.is_closed:
            continue
        if _may_be_handled_unseen(built, name, ctx):
            continue
        if lost and (found := _lost_parameter(name, making.site, lost[0], tensor)) is not None:
            yield found
        elif not lost:
            message = f"`{name}` is a plain tensor and no `nn.Parameter`, {_LOST}"
            yield Unregistered(target, message, _wrapping(making.site, "Parameter"))


def _is_weight(making: Site, ctx: Context) -> bool:
    """Inputs require grad too where a program differentiates with respect to them."""
    optimizers = ctx.trace.events(events.NewOptimizer)
    is_listed = bool(optimizers) and all(optimizer.is_complete for optimizer in optimizers)
    reads_gradients = symbols.external(ctx.trace.files, "grad")
    return bool(symbols.calls(making, "randn", "randn_like")) and is_listed and not reads_gradients


def _is_already_there(parameter: Site, move: Site) -> bool:
    """Its data was made on, or moved to, the same place, so the move gives the `Parameter` back."""

    def destination(call: Site) -> str | None:
        given = syntax.argument_of(call, "device", 0 if call.callee in _MOVES else None)
        return given.code if given else "'cuda'" if call.callee == "cuda" else None

    data, wanted = syntax.argument_of(parameter, "data", 0), destination(move)
    if data is None or wanted is None or move.receiver != parameter:
        return False
    made = [data] if data.callee else variables.values_of(data) or []
    return bool(made) and all(one.callee and destination(one) == wanted for one in made)


def _lost_parameter(
    name: str, whole: Site, parameter: Site, result: tensors.Tensor
) -> Unregistered | None:
    step, facts = whole.callee, result.facts
    message = f"`{name}` is computed from a `Parameter` and is not one itself, {_LOST}"
    if step in _MOVES:
        moves = step in ("to", "cuda") and (facts.device is None or facts.device.kind != "cpu")
        if facts.is_leaf is not False and (not moves or _is_already_there(parameter, whole)):
            return None
        where = "" if facts.is_leaf is False and not moves else "on a GPU, "
        message = f"{where}`.{step}()` makes `{name}` a plain tensor, {_LOST}"
    data, wrapper = syntax.positional_arguments(parameter), syntax.callee_of(parameter)
    fixes = []
    if data and wrapper and len(data) == 1:
        lines, span = whole.file.lines, whole.span
        before = lines.between(span.start, parameter.span.start)
        after = lines.between(parameter.span.end, span.end)
        options = lines.between(data[0].span.end, parameter.span.end)
        template = f"{wrapper.text}({before}{{0}}{after}{options}"
        if "{" not in before + after + options and "#" not in whole.text:
            edit = Replace(whole, template, (data[0],))
            fixes = [Fix("Make the `Parameter` last", (edit,))]
    return Unregistered(whole, message, fixes)
