from __future__ import annotations

from collections.abc import Iterable

from torchpit.rulekit import (
    Context,
    Evidence,
    Fix,
    InsertStatement,
    MoveStatement,
    Node,
    Replace,
    Rule,
    Severity,
    Site,
    bindings,
    blocks,
    expressions,
    faults,
    note,
    syntax,
    tensors,
)

rule = Rule("unused-grad-input", severity=Severity.ERROR)


@rule.on(faults.InputNotDifferentiable)
def in_source(fault: faults.InputNotDifferentiable, ctx: Context) -> None:
    asked = syntax.argument_of(fault.site, "inputs", 1) or fault.site
    listed = expressions.elements_of(asked) or ()
    asked = listed[fault.index] if fault.index < len(listed) else asked
    name, node = asked.brief, fault.facts.node
    story = _history(fault.backward.roots)
    fails = [note(fault.site, f"the gradient for `{name}` is asked for here")]
    block = next(blocks.blocks_around(fault.call))
    is_tensor = asked.is_dotted_name and blocks.gives_tensor(ctx.trace, asked)
    flagged_late = node.op == "requires_grad_" and node.inputs[0] in story and node not in story
    if not fault.is_unused or flagged_late:
        own = node.inputs[0] if flagged_late else node
        uses = [block.index_of(user.call) for user in story if own in user.inputs]
        first = min((index for index in uses if index is not None), default=None)
        fixes = []
        if is_tensor and first is not None and None not in uses:
            statement = block.statements[first]
            if asked.text in bindings.reads(statement) - bindings.binds(statement):
                flagging = node.call and syntax.statement_of(node.call.site)
                edit = (
                    MoveStatement(flagging, statement)
                    if flagged_late and flagging in block.statements
                    else InsertStatement(statement, f"{asked.text}.requires_grad_()")
                )
                fixes = [Fix(f"Make `{name}` require grad before its first use", (edit,))]
        if flagged_late and node.call:
            message = (
                f"`{name}` starts to require grad only after the outputs were computed from it"
            )
            ctx.report(node.call.site, message, because=fails, fixes=fixes)
        else:
            ctx.report(asked, f"`{name}` does not require grad, so it has no gradient", fixes=fixes)
    elif cuts := [n.call for n in story if node in n.inputs and not n.bit and n.call]:
        message = f"`{cuts[0].site.brief}` cuts the graph between `{name}` and the outputs"
        ctx.report(cuts[0].site, message, because=fails)
    elif uses := _stand_ins(fault, block, story):
        message = (
            f"the outputs are computed from `{uses[0].brief}`, but the gradient is for `{name}`"
        )
        fixes = [Fix(f"Compute from `{name}`", (Replace(uses[0], "{0}", (asked,)),))]
        ctx.report(uses[0], message, because=fails, fixes=fixes * (is_tensor and len(uses) == 1))
    elif not asked.is_dotted_name and not listed and node.call and node.call.site == asked:
        advice = "take the gradient of the tensor that it comes from"
        ctx.report(asked, f"`{name}` is a new tensor that the outputs never used: {advice}")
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


def _stand_ins(
    fault: faults.InputNotDifferentiable, block: blocks.Block, story: dict[Node, None]
) -> list[Site]:
    """Where the forward pass takes a tensor that the input was made from, once the input exists."""
    node = fault.facts.node
    sources = _history(node.inputs)
    found = {
        site: None
        for user in story
        if user.bit > node.bit and user.call and block.index_of(user.call) is not None
        for call in user.call.stack()
        if call.scope is fault.call.scope
        for site, value in call.written
        if isinstance(value, tensors.Tensor) and site.is_dotted_name
        if value.facts.node in sources and value.shape == fault.tensor.shape
    }
    return sorted(found, key=lambda site: site.span)
