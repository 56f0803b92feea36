from __future__ import annotations

from torchpit.query import (
    Value,
    assumptions,
    dataflow,
    events,
    symbols,
    syntax,
    tensors,
    values,
    variables,
)
from torchpit.rulekit import Context, Rule, Severity, note
from torchpit_rules.devices import discards
from torchpit_rules.devices.discarded_result import layers

rule = Rule("discarded-result", severity=Severity.WARNING)

rule.on(events.ModuleCall)(layers.in_forward)

_DTYPE_CASTS = ("float", "double", "half", "bfloat16", "long", "int", "bool")
_CASTS = (*discards.MOVES, *_DTYPE_CASTS, "type")
_OTHERS = (
    "view reshape flatten squeeze unsqueeze permute transpose contiguous detach type_as "
    "masked_fill clamp clip clamp_min clamp_max scatter index_fill relu dropout normalize"
)
_HAS_GRAPH = assumptions.Assumption(assumptions.Kind.UNLIKELY, "if it has a graph")
_MODULE_STAYS = assumptions.Assumption(assumptions.Kind.UNLIKELY, "unless its module is moved")


def _is_tensor(event: events.Discarded, ctx: Context) -> bool:
    """Modules and some batch classes do move in place, so an unknown must prove to be a tensor."""
    if isinstance(event.operand, tensors.Tensor) or not event.is_method:
        return True
    seen = [
        facts
        for loss in ctx.trace.with_same_run(events.Loss, event)
        for facts in (loss.prediction, loss.target)
    ]
    return any(facts.storage is event.facts.storage for facts in seen) or any(
        event.operand in call.inputs[:1] and call.module.cls.name.startswith(("Linear", "Conv"))
        for call in ctx.trace.with_same_run(events.ModuleCall, event)
        if call.module.cls.site is None
    )


def _is_being_timed(event: events.Discarded, ctx: Context) -> bool:
    """A benchmark runs an op for its own sake, and `x.cpu()` is a way to wait."""
    block = syntax.block_of(event.site)
    neighbours = block[block.index(syntax.statement_of(event.site)) + 1 :][:1]
    clocks = {syntax.statement_of(read.site) for read in ctx.trace.events(events.ClockRead)}
    return bool(clocks) and (len(block) == 1 or bool(clocks.intersection(neighbours)))


def _changes_nothing(event: events.Discarded) -> bool:
    """It already is as the call would make it, and no other call of its chain made a tensor."""
    receiver, old, new = event.site.receiver, event.facts, event.result
    if not receiver or not (receiver.is_dotted_name or (receiver.callee or "").endswith("_")):
        return False
    if event.site.callee == "detach":
        return old.requires_grad is False
    if event.site.callee in ("view", "reshape", "squeeze", "flatten"):
        return old.shape == new.shape
    if event.site.callee == "contiguous":
        return old.layout is not None and old.layout == new.layout and not old.layout.is_presumed
    keeps_dtype = old.dtype is not None and old.dtype == new.dtype
    if event.site.callee in _DTYPE_CASTS:
        return keeps_dtype
    keeps_device = old.device is not None and old.device == new.device
    if old.device and old.device.kind != "cpu":  # which GPU it is on is not known
        given = (value for _, value in event.call.written[1:])
        keeps_device &= not any(map(_may_name_a_gpu, given))
    is_move = event.site.callee in (*discards.MOVES, "type")
    return is_move and ((keeps_device and keeps_dtype) or _was_made_so(event))


def _may_name_a_gpu(value: Value) -> bool:
    return not (isinstance(value, values.Const) and isinstance(value.value, tensors.DType))


def _was_made_so(event: events.Discarded) -> bool:
    """It asks only for the very dtype or device with which this function made or moved it."""
    made = event.facts.node.call
    if made is None or made.site.callee != "to":
        made = dataflow.producer(event.facts.node).call
    if made is None or made.scope is not event.call.scope or event.call.kwargs:
        return False
    written = [syntax.argument_of(made.site, name) for name in ("dtype", "device")]
    written += [site for site, _ in made.written[1:]] if made.site.callee == "to" else []
    asked = {site.code for site, _ in event.call.written[1:]}
    return bool(asked) and asked <= {site.code for site in written if site}


@rule.on(events.Discarded)
def in_source(event: events.Discarded, ctx: Context) -> None:
    name, variable = event.site.callee, discards.operand_of(event)
    is_cast = name in _CASTS and event.is_method
    # A notebook displays a value that stands alone.
    is_nested = syntax.statement_of(event.site) != syntax.top_statement(event.site)
    is_change = name in _OTHERS.split() and is_nested
    if variable is None or not (is_cast or is_change) or syntax.is_displayed(event.site):
        return
    if not event.is_method and (
        event.facts.storage.writes or {"inplace", "out"} & {*event.call.kwargs}
    ):
        return
    if _changes_nothing(event):
        return
    ctx.assume(_HAS_GRAPH, when=name == "detach" and not event.facts.requires_grad)
    is_weight = isinstance(event.operand, tensors.Tensor) and event.operand.is_parameter
    is_built = syntax.function_name(event.site) == "__init__"
    ctx.assume(_MODULE_STAYS, when=is_weight and is_built and name in discards.MOVES)
    reads = variables.later_reads(variable)
    is_attribute = any(map(syntax.is_receiver, symbols.variables(variable)[:1]))
    if (reads or is_attribute) and _is_tensor(event, ctx) and not _is_being_timed(event, ctx):
        ctx.report(
            event.site,
            f"`{name}` returns a new tensor and leaves `{variable.brief}` as it is",
            because=[note(read, "this is still the old tensor") for read in reads[:1]],
            fixes=discards.assignment(event, variable),
        )
