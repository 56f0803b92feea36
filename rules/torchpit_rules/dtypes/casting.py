"""Where to cast a tensor that has the wrong dtype."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal, TypeAlias, TypeVar

from torchpit.query import (
    Node,
    Site,
    assumptions,
    dataflow,
    events,
    faults,
    symbols,
    syntax,
    tensors,
    values,
)
from torchpit.rulekit import (
    INPUT_AS_PRINTED,
    AppendMethodCall,
    Context,
    Edit,
    Fix,
    RenameMethod,
    SetKeyword,
    note,
    spelling_of,
)
from torchpit_rules.dtypes import whole_numbers

E = TypeVar("E", bound=events.Event)
DType: TypeAlias = tensors.DType
Facts: TypeAlias = tensors.Facts
Where: TypeAlias = Literal["entry", "use"]

METHODS = {
    DType.float32: "float",
    DType.float64: "double",
    DType.float16: "half",
    DType.bfloat16: "bfloat16",
    DType.int64: "long",
    DType.int32: "int",
    DType.int16: "short",
    DType.int8: "char",
    DType.uint8: "byte",
    DType.bool: "bool",
}
_TAKE_DTYPE = ("tensor", "as_tensor", "zeros", "ones", "empty", "full")
_MAKERS = (*_TAKE_DTYPE, "from_numpy", "Tensor", "FloatTensor", "DoubleTensor")
_NEED_ONE_DTYPE = ("binary_cross_entropy", "huber_loss")
_TAKE_FLOATS = re.compile(r"Linear|Conv|Norm|RNN|LSTM|GRU|Attention|Transformer")
_BATCHING = ("stack", "cat", "join")
_FRACTIONS = ("rand", "randn", "rand_like", "randn_like", "softmax", "sigmoid", "tanh", "linear")


def dtype_named(printed: str) -> DType | None:
    """From any spelling in torch's messages: `Double`, `c10::Half`, `torch.cuda.LongTensor`."""
    name = printed.lower().replace("::", ".").rpartition(".")[2].removesuffix("tensor")
    spellings = {method: dtype for dtype, method in METHODS.items()}
    spellings |= {"long int": DType.int64, "int64_t": DType.int64, "unsigned char": DType.uint8}
    return spellings.get(name) or DType.__members__.get(name)


def is_float(dtype: DType | None) -> bool:
    return dtype is not None and dtype.category is tensors.Category.FLOAT


def holds_fractions(facts: Facts) -> bool:
    """Whether `.long()` would throw its values away, and so only hide the error."""
    return bool(facts.requires_grad) or dataflow.producer(facts.node).op in _FRACTIONS


def if_whole(fix: Fix) -> Fix:
    """A cast to integers of values that may have fractions, which only a person can know."""
    return replace(fix, title=f"{fix.title}, if these are whole numbers", is_workaround=True)


def _first_input(call: events.ModuleCall) -> Facts | None:
    """A value that was unknown before the call is a tensor, as the layer took it."""
    facts = call.input_facts[0] if call.input_facts else None
    if facts is None and call.inputs and isinstance(call.inputs[0], values.Unknown):
        return call.inputs[0].shadow.facts if call.inputs[0].shadow else None
    return facts if isinstance(facts, tensors.Facts) else None


def float_input(call: events.ModuleCall) -> Facts | None:
    is_layer = call.module.cls.site is None and _TAKE_FLOATS.search(call.module.cls.name)
    return _first_input(call) if is_layer else None


def _ids_of(call: events.ModuleCall) -> Facts | None:
    is_table = call.module.cls.site is None and call.module.cls.name.startswith("Embedding")
    return _first_input(call) if is_table else None


def _is_from_traceback(event: events.Event) -> bool:
    """Whether only a message tells the dtype, and the source does not."""
    return isinstance(event, faults.Fault) and INPUT_AS_PRINTED in event.assumptions


def _makes_tensor(node: Node) -> bool:
    callee = node.call.site.callee if node.call else None
    return callee in _MAKERS and node.op == callee


def _keeps_all_values(node: Node) -> bool:
    """False for `table[:, -1]`, as the other columns may need their fractions."""
    if node.op in ("slice", "index") and node.call is not None and node.call.written:
        return node.call.site.callee is not None or node.call.written[-1][0].is_dotted_name
    return node.op in _BATCHING or dataflow.producer(node) is not node


def _entry(facts: Facts, wanted: DType) -> Site | None:
    """The one call that made a tensor of this data, if a cast there reaches nothing else."""
    origin, path, makers = facts.origins.dtype, [facts.node], []
    for node in path:
        if _makes_tensor(node):
            makers.append(node)
        elif not node.inputs or not (is_float(wanted) or _keeps_all_values(node)):
            return None
        else:
            path += [parent for parent in node.inputs if parent not in path]
    call = makers[0].call
    if call is None or origin is None or len({n.call and n.call.site for n in makers}) > 1:
        return None
    sources = {node.call.site for node in dataflow.lineage(makers[0]) if node.call}
    is_shared = symbols.serves_several(call.site, (outer.site.file for outer in call.stack()))
    return call.site if origin.site in sources and not is_shared else None


def _is_template(ctx: Context, entry: Site, facts: Facts) -> bool:
    """Whether other tensors take their dtype from it, and would then cut off their fractions."""
    own = set(dataflow.lineage(facts.node))
    for node in ctx.trace.ops:
        name = (node.call.site.callee or "") if node.call and node not in own else ""
        if node.call and (name == "clone" or name.endswith("_like") or name.startswith("new_")):
            made = (dataflow.producer(f.node).call for f in tensors.operands_of(node.call))
            if any(call is not None and call.site == entry for call in made):
                return True
    return False


def _comes_from(node: Node, entry: Site) -> bool:
    """Whether it is data from this call, which has not been through a layer."""
    calls = [step.call for step in dataflow.lineage(node) if step.call]
    return any(c.site == entry for c in calls) and all(c.module is None for c in calls)


def _needs_precision(ctx: Context, entry: Site, event: events.Event) -> bool:
    """Whether the data is also read outside the model and its loss, as timestamps are."""
    made = [node for node in ctx.trace.ops if node.call and node.call.site == entry]
    rounding = {e.site for kind in (events.Loss, type(event)) for e in ctx.trace.events(kind)}
    return any(
        reader.call and reader.call.site not in rounding and _comes_from(reader, entry)
        for reader in dataflow.readers_of(ctx.trace, made)
        if not reader.requires_grad
    )


def _model_uses(ctx: Context, entry: Site, wanted: DType) -> list[Site]:
    taken = [(e.call, float_input(e)) for e in ctx.trace.events(events.ModuleCall)]
    taken += [
        (e.call, e.target) for e in ctx.trace.events(events.Loss) if e.name in _NEED_ONE_DTYPE
    ]
    return [
        site
        for call, facts in taken
        if facts and facts.dtype is not wanted and _comes_from(facts.node, entry)
        for site in dataflow.carriers(call, facts, "dtype")[-1:]
    ]


def _cast_at_entry(site: Site, wanted: DType) -> Fix:
    if site.callee not in _TAKE_DTYPE:
        return Fix(f"Add `.{METHODS[wanted]}()`", (AppendMethodCall(site, METHODS[wanted]),))
    dtype = spelling_of(f"torch.{'long' if wanted is DType.int64 else wanted.name}", site)
    edits: tuple[Edit, ...] = (SetKeyword(site, "dtype", dtype.code), *dtype.imports)
    return Fix(f"Set `dtype={dtype.code}`", edits)


def _cast(ctx: Context, site: Site, wanted: DType) -> Edit:
    is_cast = site.receiver is not None and site.callee in METHODS.values()
    if is_cast and site.text.endswith("()") and not _changes_values(ctx, site, wanted):
        return RenameMethod(site, METHODS[wanted])
    return AppendMethodCall(site, METHODS[wanted])


def _changes_values(ctx: Context, cast: Site, wanted: DType) -> bool:
    """`bool()` makes zeros and ones, and `long()` cuts off fractions: such a cast has to stay."""
    if cast.callee == "bool":
        return True
    calls = (op.call for op in ctx.trace.ops if op.call and op.call.site == cast)
    sources = (facts for call in calls for facts in tensors.operands_of(call))
    cuts_off = is_float(wanted) and not is_float(dtype_named(cast.callee or ""))
    return cuts_off and any(is_float(facts.dtype) for facts in sources)


def _like(ctx: Context, event: E) -> list[Any]:
    """The events of its kind. A traceback makes a fault of one loss, which the others may share."""
    if isinstance(event, faults.LossTargetDType) and _is_from_traceback(event):
        return [loss for loss in ctx.trace.events(events.Loss) if loss.name == event.loss]
    return ctx.trace.events(type(event))


def _next_to_fail(
    ctx: Context, event: E, culprit: Callable[[E], Facts | None], wanted: DType
) -> Iterator[Site]:
    """A traceback names one tensor, though the test data and the targets often share its fault."""
    own = culprit(event)
    others = list(map(culprit, _like(ctx, event)))
    if wanted is DType.float32:
        losses = ctx.trace.events(events.Loss)
        others += [loss.target for loss in losses if loss.name in _NEED_ONE_DTYPE]
    faulty = {own and own.dtype}
    if _is_from_traceback(event):
        faulty.add(None)
        if not isinstance(event, faults.LossTargetDType):
            input_of = float_input if is_float(wanted) else _ids_of
            others += map(input_of, ctx.trace.events(events.ModuleCall))
    alike = (facts for facts in others if facts and facts.dtype in faulty)
    yield from filter(None, (_entry(facts, wanted) for facts in alike))


def _rounds_for_others(ctx: Context, event: events.Event, wanted: DType) -> bool:
    """Whether a cast in a helper would take precision from a caller that works."""
    if event.call.module is not None:
        return False
    calls = dataflow.other_callers(ctx.trace, event)
    given = (facts.dtype for call in calls for facts in tensors.operands_of(call))
    return is_float(wanted) and any(d and is_float(d) and d.bits > wanted.bits for d in given)


def report_cast(
    ctx: Context,
    event: E,
    culprit: Callable[[E], Facts | None],
    wanted: DType | None,
    message: str,
    where: Where = "use",
) -> None:
    """Reports once for all events of this kind whose `culprit` got its dtype at the same place.

    With no `wanted`, no cast is right. With "entry", the cast goes where the data became a tensor.
    """
    facts = culprit(event)
    if facts is None:
        return
    lost = wanted and dataflow.lost_conversion(ctx.trace, event, facts, METHODS[wanted], "type")
    ctx.assume(assumptions.NOT_REPORTED_ELSEWHERE, when=lost)  # by discarded-result
    origin, is_unknown = facts.origins.dtype, facts.dtype is None or _is_from_traceback(event)
    story = []
    if origin and facts.dtype and not is_unknown:
        story.append(note(origin.site, f"it is {facts.dtype.name} from here"))
    if wanted is None:
        ctx.report(event.site, message, because=[n for n in story if n.span != event.site.focus])
        return

    def argument(use: E, own: Facts) -> Site | None:
        sites = dataflow.carriers(use.call, own, "dtype")
        is_outer = where == "entry" and is_float(wanted)
        return sites[-1 if is_outer else 0] if sites else None

    entry = _entry(facts, wanted) if where == "entry" else None
    if entry and not is_float(wanted) and _is_template(ctx, entry, facts):
        entry = None
    rounds = is_float(wanted) and (is_unknown or not facts.dtype or facts.dtype.bits > wanted.bits)

    def casts_at_uses(own: Site, *more: Site) -> tuple[Site, Fix]:
        uses = [
            argument(other, same)
            for other in _like(ctx, event)
            if (same := culprit(other)) and origin and same.origins.dtype
            if same.origins.dtype.site == origin.site and same.dtype in (facts.dtype, None)
        ]
        sites = list(dict.fromkeys(filter(None, [*uses, own, *more])))
        sites = [s for s in sites if not set(syntax.ancestors(s)) & set(sites)]
        edits = tuple(_cast(ctx, site, wanted) for site in sites)
        has_failed = event in ctx.at_crash(type(event))
        return own if has_failed else sites[0], Fix(f"Add `.{METHODS[wanted]}()`", edits)

    own = argument(event, facts)
    if entry and is_unknown and (chosen := syntax.argument_of(entry, "dtype")):
        place, fixes = chosen, []  # it is set out of sight, and may be right by now
    elif entry:
        place, fix = entry, _cast_at_entry(entry, wanted)
        is_doubtful = rounds and _needs_precision(ctx, entry, event)
        if is_doubtful and own:
            _, fix = casts_at_uses(own, *_model_uses(ctx, entry, wanted))
            is_doubtful = _rounds_for_others(ctx, event, wanted)
        edits = [*fix.edits]
        for site in ctx.to_get_past(_next_to_fail(ctx, event, culprit, wanted)):
            if rounds and _needs_precision(ctx, site, event):
                edits += [_cast(ctx, use, wanted) for use in _model_uses(ctx, site, wanted)]
            else:
                edits += _cast_at_entry(site, wanted).edits
        fixes = [Fix(fix.title, tuple(dict.fromkeys(edits)), is_workaround=is_doubtful)]
    elif own:
        place, fix = casts_at_uses(own)
        fixes = [fix]
    else:
        place, fixes = event.site, []
    if wanted is DType.int64 and not whole_numbers.are_proven(facts):
        fixes = list(map(if_whole, fixes))
    elif not entry and _rounds_for_others(ctx, event, wanted):
        fixes = [replace(fix, is_workaround=True) for fix in fixes]
    story.append(note(event.site, "it fails here"))
    because = [n for n in story if n.span[0] != place.span[0] or n.span.start.line != place.line]
    ctx.report(place, message, because=because, fixes=fixes)
