"""Turns an in-place write into code that leaves the old elements alone."""

from __future__ import annotations

from torchpit.query import Call, Site, dataflow, events, symbols, syntax, tensors, values, variables
from torchpit.rulekit import Context, Edit, InsertStatement, RemoveKeyword, RenameMethod, Replace

_OPS_WITH_TWINS = frozenset(
    """abs add addcdiv addcmul addmm ceil clamp clamp_max clamp_min clip cos cumsum div elu exp
    floor hardtanh index_add index_copy index_fill index_put leaky_relu lerp log log1p masked_fill
    masked_scatter mul nan_to_num neg pow reciprocal relu round rsqrt scatter scatter_add
    scatter_reduce sigmoid sign sin sqrt square squeeze sub t tanh transpose tril triu true_divide
    unsqueeze""".split()  # noqa: SIM905
)
_OPS_WITH_FLAGS = ("relu", "relu6", "leaky_relu", "elu", "selu", "silu", "dropout", "dropout2d")


def inplace_flag(call: Call) -> tuple[Site, Site] | None:
    """The call that asks for `inplace=True`, which may be a layer's constructor, and the flag."""
    layer = call.module if call.module and call.module.cls.site is None else None
    asking = layer.made_by if layer else call
    if asking is None or (layer.get("inplace") if layer else values.TRUE) != values.TRUE:
        return None
    flag = syntax.argument_of(asking.site, "inplace")
    if flag is None and (layer or asking.site.callee in _OPS_WITH_FLAGS):
        flag = next((site for site, value in asking.written[::-1] if value == values.TRUE), None)
    return flag and (asking.site, flag)


def place_of(call: Call) -> Site:
    """The code to change."""
    flag = inplace_flag(call)
    return flag[0] if flag else call.site


def target_of(call: Call) -> Site | None:
    """The variable whose tensor is written, or that the written part is taken from."""
    site, sides = call.site, syntax.sides_of(call.site)
    is_method = site.receiver and call.written and not call.module
    if is_method and isinstance(call.written[0][1], tensors.Tensor | values.Unknown):
        target = site.receiver
    else:
        target = sides[0] if sides else syntax.argument_of(site, "input", 0) or site
    while target and (parts := syntax.subscripted(target)):
        target = parts[0]
    return target if target and target.is_dotted_name else None


def _is_meant_for_others(
    ctx: Context, call: Call, tensor: tensors.Tensor | None, target: Site
) -> bool:
    """Whether the program needs the write to show through another name."""
    statement = syntax.statement_of(call.site)
    if "." not in target.text and not variables.is_read_after(target.text, statement):
        return True
    writes = [w for w in ctx.trace.events(events.Write) if w.call is call] if tensor else []
    if any(
        dataflow.is_written_for_others(ctx.trace, write, write.tensor.facts.storage, target)
        for write in writes
    ):
        return True
    base = tensor and tensor.base
    if base is None or base.name is None or base.name == target.text:
        return False
    function = syntax.function_of(call.site)
    return any(
        (site.line > call.site.line or syntax.function_of(site) != function)
        and getattr(first.seen, "storage", None) is base.facts.storage
        for site in symbols.variables(ctx.trace.files, base.name)
        for first in variables.held_at(ctx.trace, site)[:1]
    )


def out_of_place(ctx: Context, call: Call, tensor: tensors.Tensor | None) -> list[Edit]:
    """The op's twin that makes a new tensor; no edits if there is none that means the same."""
    site, target, statement = call.site, target_of(call), syntax.statement_of(call.site)
    can_rebind = target is not None and not _is_meant_for_others(ctx, call, tensor, target)
    if (operator := syntax.operator_of(site)) and (sides := syntax.sides_of(site)):
        is_in_list = target and sides[0] != target and not variables.held_at(ctx.trace, target)
        is_possible = target and (is_in_list or (can_rebind and sides[0] == target))
        return [Replace(site, f"{{0}} = {{0}} {operator} {{1}}", sides)] if is_possible else []
    if flag := inplace_flag(call):
        is_keyword = syntax.argument_of(flag[0], "inplace") and syntax.is_literal(flag[1])
        edit = RemoveKeyword(flag[0], "inplace") if is_keyword else Replace(flag[1], "False")
        return [] if is_only_for_effect(site) else [edit]
    name = (site.callee or "").removesuffix("_")
    if name not in _OPS_WITH_TWINS or name == site.callee or site.receiver is None:
        return []
    if not is_only_for_effect(site):
        # After `y = x.mul_(2)`, the code below sees the change in `x` too.
        is_seen = target == site.receiver and _is_read_again(site.receiver)
        return [] if is_seen else [RenameMethod(site, name)]
    if target is None or not can_rebind or target != site.receiver or "{" in statement.text:
        return []
    code = statement.text.replace(f".{name}_(", f".{name}(", 1)
    return [Replace(statement, f"{target.text} = {code}")]


def _is_read_again(variable: Site) -> bool:
    end = syntax.statement_of(variable).span.end
    reads = (read for b in variables.bindings_of(variable) for read in variables.reads_of(b) or ())
    return any(read.span.start >= end for read in reads)


def is_only_for_effect(call: Site) -> bool:
    """Whether the statement throws the result away, as `x.mul_(2).add_(1)` does."""
    for outer in syntax.ancestors(call):
        if outer.receiver == call and (outer.callee or "").endswith("_"):
            call = outer
    return syntax.is_statement(call)


def copy_before(ctx: Context, call: Call, tensor: tensors.Tensor) -> list[Edit]:
    """Lets the write go to a copy."""
    target = target_of(call)
    if target is None or tensor.is_parameter or _is_meant_for_others(ctx, call, tensor, target):
        return []
    if variables.first_tensor_at(ctx.trace, target) is None:
        return []  # a list of tensors
    return [InsertStatement(call.site, f"{target.text} = {target.text}.clone()")]
