from __future__ import annotations

import re

from torchpit.rulekit import (
    AppendMethodCall,
    Context,
    Fix,
    Node,
    Replace,
    Rule,
    Severity,
    Site,
    carriers,
    note,
    op_events,
    spelling_of,
    syntax,
    visibility,
)
from torchpit_rules.dtypes import formulas

rule = Rule("unguarded-log", severity=Severity.WARNING)

_SATURATING = ("sigmoid", "softmax")
# A determinant or a weight is zero only by accident, as in a normalising flow.
_RARELY_ZERO = ("det", "diag", "diagonal", "unknown", "join")


@rule.on(op_events.Logarithm)
def in_source(log: op_events.Logarithm, ctx: Context) -> None:
    # With no gradient, -inf is often meant, and harms no weight.
    if log.is_written or log.tensor.requires_grad is False or visibility.is_overwritten(log.site):
        return
    node = carriers.producer(log.tensor.node)
    is_complement = node.op == "sub" and formulas.has_one_at(node, 0)
    source = carriers.producer(node.inputs[0]) if is_complement else node
    if source.call is None or not (source.op in _SATURATING or _reaches_zero(node)):
        return
    value = f"1 minus a {source.op}" if is_complement else f"the output of `{source.op}`"
    message = f"{value} can be exactly 0, where `log` gives -inf and NaN gradients"
    fixes = [] if is_complement else _fused(log, node)
    if (operand := formulas.operand_of(log.call)) and not (log.site.callee or "").endswith("_"):
        fixes.append(
            Fix("Add `.clamp_min(1e-7)`", (AppendMethodCall(operand, "clamp_min", "1e-7"),))
        )
    is_elsewhere = syntax.statement_of(source.call.site) != syntax.statement_of(log.site)
    story = [note(source.call.site, "this can give 0")] if is_elsewhere else []
    is_seldom_zero = node.op == "abs" or _is_picked(log.tensor.node, node)
    severity = Severity.INFO if is_seldom_zero else None
    ctx.report(log.site, message, because=story, fixes=fixes, severity=severity)


def _is_picked(operand: Node, producer: Node) -> bool:
    """Chosen elements, such as the probabilities of actions that were drawn, are seldom 0."""
    while operand is not producer and operand.op not in ("gather", "index", "index_select"):
        operand = operand.inputs[0]
    return operand is not producer


def _reaches_zero(node: Node) -> bool:
    if node.op != "abs":
        return node.op == "relu"
    inner = carriers.producer(node.inputs[0])
    return bool(inner.inputs) and inner.leaf is None and inner.op not in _RARELY_ZERO


def _assigned_just_before(log: op_events.Logarithm, made: Site, scores: Site) -> bool:
    """As in `p = sigmoid(z)` and then `log(p)`, where `z` is still the same."""
    target, operand = syntax.assigned_to(made), formulas.operand_of(log.call)
    block, statement = syntax.block_of(made), syntax.statement_of(log.site)
    is_next = statement in block[1:] and block[block.index(statement) - 1] == syntax.statement_of(
        made
    )
    if not is_next or target is None or operand is None or target.text != operand.text:
        return False
    # A second call of a layer would cost time, and draw another dropout mask.
    return "(" not in scores.text and target.text not in re.findall(r"[\w.]+", scores.text)


def _fused(log: op_events.Logarithm, node: Node) -> list[Fix]:
    made = node.call
    if made is None or node is not log.tensor.node or log.site.callee != "log":
        return []
    scores = formulas.operand_of(made)
    is_direct = formulas.operand_of(log.call) == made.site
    if scores is None or not (is_direct or _assigned_just_before(log, made.site, scores)):
        return []
    if node.op == "sigmoid":
        name = spelling_of("torch.nn.functional.logsigmoid", log.site)
        edit = Replace(log.site, f"{name.code}({{0}})", (scores,))
        return [Fix("Use `logsigmoid`", (edit, *name.imports))]
    dim = syntax.argument_of(made.site, "dim", 0 if scores == made.site.receiver else 1)
    if node.op != "softmax" or dim is None or made.module is not None:
        return []
    return [
        Fix("Use `log_softmax`", (Replace(log.site, "{0}.log_softmax(dim={1})", (scores, dim)),))
    ]
