"""Finds where the fixed batch size is written, and what could stand there instead."""

from __future__ import annotations

from torchpit.query import Call, Site, Trace, dataflow, events, sizes, syntax, tensors, variables
from torchpit.rulekit import Context, Fix, Replace
from torchpit_rules.shapes import flattening


def fixed_size(ctx: Context, event: events.FullBatchAssumed, full: int) -> tuple[Site, list[Fix]]:
    call = event.call
    if call.site.callee in flattening.RESHAPES:
        return _in_reshape(event, full)
    for facts in tensors.operands_of(call):
        own, origin = sizes.dims_of(facts.shape) or (), facts.origins.shape
        if origin and full in map(sizes.number, own) and not any(map(sizes.batch_in, own)):
            return _in_factory(ctx, origin, event.batch, full)
    return call.site, []


def _arguments_giving(call: Call, size: int) -> list[Site]:
    return [site for site, value in dataflow.written_arguments(call) if sizes.number(value) == size]


def _in_reshape(event: events.FullBatchAssumed, full: int) -> tuple[Site, list[Fix]]:
    call, source = event.call, next(tensors.operands_of(event.call), None)
    written = flattening.written_sizes(call.site)
    if source is None or not written or written[0] not in _arguments_giving(call, full):
        return call.site, []
    if sizes.first_size(source.shape) != sizes.from_symbol(event.batch):
        return call.site, []
    if "-1" not in [size.code for size in written]:
        return written[0], [Fix("Infer the batch size", (Replace(written[0], "-1"),))]
    tensor = dataflow.expression_for(call, source.node)
    if tensor is None or not tensor.is_dotted_name:
        return written[0], []
    return written[0], _measuring(written[0], tensor, 0)


def _in_factory(
    ctx: Context, factory: Call, batch: sizes.Symbol, full: int
) -> tuple[Site, list[Fix]]:
    """The size may be passed in, as to `init_hidden`, by a caller that has the batch at hand."""
    arguments = _arguments_giving(factory, full)
    passed = (arguments[0], factory) if len(set(arguments)) == 1 else None
    while passed is not None:
        site, call = passed
        if found := _name_with_size(ctx.trace, site, sizes.from_symbol(batch)):
            return site, _measuring(site, *found)
        passed = dataflow.passed_from(site, call)
    return factory.site, []


def _measuring(size: Site, tensor: Site, axis: int) -> list[Fix]:
    code = f"{tensor.text}.size({axis})"
    return [Fix(f"Use `{code}`", (Replace(size, code),))]


def _name_with_size(trace: Trace, at: Site, size: sizes.Dim) -> tuple[Site, int] | None:
    """A variable that holds a tensor with this size when `at` runs, and the axis."""
    function, start = syntax.function_of(at), syntax.statement_of(at).line
    observed = dict(variables.observations(trace))
    earlier = (site for site in observed if site.file is at.file and site.line < start)
    latest = {
        site.text: site
        for site in sorted(earlier, key=lambda site: site.line)
        if syntax.is_binding(site) and syntax.function_of(site) == function
    }
    for name, site in latest.items():
        facts = variables.first_tensor_at(trace, site)
        own = (sizes.dims_of(facts.shape) or (sizes.first_size(facts.shape),)) if facts else ()
        if name.isidentifier() and size in own:
            return site, own.index(size)
    return None
