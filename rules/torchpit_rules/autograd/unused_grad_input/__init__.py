from __future__ import annotations

from collections.abc import Container, Iterable

from torchpit.query import Node, Site, dataflow, faults, order, syntax, tensors, variables
from torchpit.rulekit import (
    Context,
    Edit,
    Evidence,
    Fix,
    InsertStatement,
    MoveStatement,
    Replace,
    Rule,
    Severity,
    note,
)

rule = Rule("unused-grad-input", severity=Severity.ERROR)


@rule.on(faults.InputNotDifferentiable)
def in_source(fault: faults.InputNotDifferentiable, ctx: Context) -> None:
    asked = syntax.argument_of(fault.site, "inputs", 1) or fault.site
    listed = syntax.elements_of(asked) or ()
    asked = listed[fault.index] if fault.index < len(listed) else asked
    name, node, story = asked.brief, fault.facts.node, _history(fault.backward.roots)
    fails = [note(fault.site, f"the gradient for `{name}` is asked for here")]
    made = dataflow.expression_that_made(node)
    if not fault.is_unused:
        fixes = _flag_first(ctx, fault, asked, node, None)
        ctx.report(asked, f"`{name}` does not require grad, so it has no gradient", fixes=fixes)
    elif made and node.op == "requires_grad_" and node.inputs[0] in story and node not in story:
        message = f"`{name}` starts to require grad only after the outputs were computed from it"
        fixes = _flag_first(ctx, fault, asked, node.inputs[0], syntax.statement_of(made))
        ctx.report(made, message, because=fails, fixes=fixes)
    elif cuts := [n.call.site for n in story if node in n.inputs and not n.bit and n.call]:
        message = f"`{cuts[0].brief}` cuts the graph between `{name}` and the outputs"
        ctx.report(cuts[0], message, because=fails)
    elif uses := _stand_ins(fault, story, _history(node.inputs)):
        message = f"the outputs come from `{uses[0].brief}`, but the gradient is for `{name}`"
        fix = Fix(f"Compute from `{name}`", (Replace(uses[0], "{0}", (asked,)),))
        is_clear = (
            len(uses) == 1 and asked.is_dotted_name and variables.gives_tensor(ctx.trace, asked)
        )
        ctx.report(uses[0], message, because=fails, fixes=[fix] if is_clear else [])
    elif made and all(node.bit > root.bit for root in fault.backward.roots):
        message = (
            f"`{made.brief}` makes a new tensor after the outputs, so they do not depend on it"
        )
        ctx.report(made, message, because=fails if made != asked else [])
    elif uses := _stand_ins(fault, story, _models_for(node)):
        message = f"the outputs come from `{uses[0].brief}` alone, without `{name}`"
        ctx.report(uses[0], message, because=fails)
    else:
        ctx.report(asked, f"the outputs were not computed from `{name}`")


@rule.on_crash(
    r"differentiated Tensors? (at index \d+ )?"
    r"(appears to not have been used|does not require grad)",
    confirms=faults.InputNotDifferentiable,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    message = (
        "the outputs were not computed from one of the inputs: "
        "look for a copy, a slice or a `.to()` made after the forward pass"
    )
    if "does not require grad" in crash.message:
        message = "one of the inputs does not require grad: set that before the forward pass"
    ctx.report(crash.only_call("grad") or crash.span, message)


def _history(nodes: Iterable[Node]) -> dict[Node, None]:
    found = dict.fromkeys(pending := list(nodes))
    for node in pending:
        parents = [parent for parent in node.inputs if parent not in found]
        found |= dict.fromkeys(parents)
        pending += dict.fromkeys(parents)
    return found


def _models_for(node: Node) -> set[Node]:
    """The `x` of `delta = torch.zeros_like(x)`."""
    calls = [source.call for source in _history([node]) if source.call]
    given = (value for call in calls for value in call.args)
    return {value.facts.node for value in given if isinstance(value, tensors.Tensor)}


def _stand_ins(
    fault: faults.InputNotDifferentiable, story: Iterable[Node], sources: Container[Node]
) -> list[Site]:
    """Where the forward pass takes one of the sources, once the input exists."""
    found = {
        site
        for user in story
        if user.bit > fault.facts.node.bit and user.call
        for call in user.call.stack()
        if call.scope is fault.call.scope
        for site, value in call.written
        if isinstance(value, tensors.Tensor) and site.is_dotted_name
        if value.facts.node in sources and value.shape == fault.tensor.shape
    }
    return sorted(found, key=lambda site: site.span)


def _flag_first(
    ctx: Context, fault: faults.InputNotDifferentiable, asked: Site, used: Node, late: Site | None
) -> list[Fix]:
    block = next(order.blocks_around(fault.call))
    uses = [block.index_of(n.call) for n in _history(fault.backward.roots) if used in n.inputs]
    if not uses or None in uses or not variables.gives_tensor(ctx.trace, asked):
        return []
    first = block.statements[min(index for index in uses if index is not None)]
    if asked.text not in variables.names_read(first) - variables.names_bound(first):
        return []
    edit: Edit = InsertStatement(first, f"{asked.text}.requires_grad_()")
    if late is not None and late in block.statements:
        edit = MoveStatement(late, first)
    return [Fix(f"Make `{asked.brief}` require grad before its first use", (edit,))]
