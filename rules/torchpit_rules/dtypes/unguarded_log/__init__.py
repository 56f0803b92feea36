from __future__ import annotations

from torchpit.query import (
    Call,
    Node,
    Site,
    dataflow,
    events,
    symbols,
    syntax,
    tensors,
    values,
    variables,
)
from torchpit.rulekit import (
    AppendMethodCall,
    Context,
    Fix,
    Replace,
    Rule,
    Severity,
    note,
    spelling_of,
)
from torchpit_rules.dtypes import formulas

rule = Rule("unguarded-log", severity=Severity.WARNING)

_LOST_IN_FLOAT16 = 2**-25  # half of its smallest number
_SATURATING = ("sigmoid", "softmax")
_BOUNDED = (*_SATURATING, "cosine_similarity", "normalize", "tanh", "sin", "cos", "softsign")
_PICKING = ("gather", "index_select", "reshape", "squeeze", "unsqueeze", "view")
# A determinant or a weight is zero only by accident, as in a normalising flow.
_RARELY_ZERO = ("det", "diag", "diagonal", "unknown", "join")


@rule.on(events.Logarithm)
def in_source(log: events.Logarithm, ctx: Context) -> None:
    # With no gradient, -inf is often meant, and harms no weight.
    if log.is_written or log.tensor.requires_grad is False or _is_never_read(log.site):
        return
    node = dataflow.producer(log.tensor.node)
    if (epsilon := _lost_epsilon(log, node)) is not None:
        _report_epsilon(log, node, epsilon, ctx)
        return
    is_complement = node.op == "sub" and formulas.has_one_at(node, 0)
    source = dataflow.producer(node.inputs[0]) if is_complement else node
    if source.call is None or not (source.op in _SATURATING or _reaches_zero(node)):
        return
    if source.op in _SATURATING and source.inputs and _is_small(source.inputs[0]):
        return
    value = f"1 minus a {source.op}" if is_complement else f"the output of `{source.op}`"
    message = f"{value} can be exactly 0, where `log` gives -inf and NaN gradients"
    fixes = _fused(log, source, is_complement)
    if (operand := formulas.operand_of(log.call)) and not (log.site.callee or "").endswith("_"):
        # Below the limit there is no gradient, so a confident mistake would never be unlearnt.
        clamp = AppendMethodCall(operand, "clamp_min", "1e-7")
        is_saturated = source.op in _SATURATING
        fixes.append(Fix("Add `.clamp_min(1e-7)`", (clamp,), is_workaround=is_saturated))
    is_elsewhere = syntax.statement_of(source.call.site) != syntax.statement_of(log.site)
    story = [note(source.call.site, "this can give 0")] if is_elsewhere else []
    is_seldom_zero = node.op == "abs" or _is_picked(log.tensor.node, node)
    severity = Severity.INFO if is_seldom_zero else None
    ctx.report(log.site, message, because=story, fixes=fixes, severity=severity)


def _lost_epsilon(log: events.Logarithm, node: Node) -> float | None:
    """The number that is added, or is the lower limit, if float16 rounds it to 0."""
    call, dtype = node.call, log.tensor.dtype
    if call is None or dtype is None or dtype.name != "float16" or len(node.inputs) != 1:
        return None
    if node.op not in ("add", "clamp", "clamp_min") or node is not log.tensor.node:
        return None
    given = [*call.args[:2], call.kwargs.get("min")]
    numbers = (one.value for one in given if isinstance(one, values.Const))
    return next((n for n in numbers if isinstance(n, float) and 0 < n <= _LOST_IN_FLOAT16), None)


def _report_epsilon(log: events.Logarithm, node: Node, epsilon: float, ctx: Context) -> None:
    call = node.call or log.call
    operand = dataflow.argument_holding(call, next(iter(tensors.operands_of(call)), log.tensor))
    is_alone = (
        operand and not (call.site.callee or "").endswith("_") and not syntax.operator_of(call.site)
    )
    edits = (AppendMethodCall(operand, "float"),) if operand and is_alone else ()
    origin = log.tensor.origins.dtype
    ctx.report(
        call.site,
        f"{epsilon:g} is 0 in float16, so it does not keep `log` from giving -inf",
        because=[note(origin.site, "the value is float16 from here")] if origin else [],
        fixes=[Fix("Compute it in float32", edits)] if edits else [],
    )


def _is_picked(operand: Node, producer: Node) -> bool:
    """Chosen elements, such as the probabilities of actions that were drawn, are seldom 0."""
    while operand is not producer and operand.op not in ("gather", "index", "index_select"):
        operand = operand.inputs[0]
    return operand is not producer


def _is_small(node: Node) -> bool:
    """Whether its elements are within 1 of zero, where no activation saturates."""
    node = dataflow.producer(node)
    if node.op in ("neg", "mean", "abs") and node.inputs:
        return _is_small(node.inputs[0])
    return node.op in _BOUNDED


def _reaches_zero(node: Node) -> bool:
    if node.op != "abs":
        return node.op == "relu"
    inner = dataflow.producer(node.inputs[0])
    return bool(inner.inputs) and inner.leaf is None and inner.op not in _RARELY_ZERO


def _is_still_at_hand(read: Site, made: Site, *parts: Site) -> bool:
    """Whether `read` is the op `made`, or its variable, and the op's operands are unchanged."""
    if read == made:
        return True
    # A second call of a layer would cost time, and draw another dropout mask.
    return variables.values_of(read) == [made] and all(
        not syntax.has_call(part) and variables.is_unchanged_at(part, read) for part in parts
    )


def _fused(log: events.Logarithm, node: Node, is_complement: bool) -> list[Fix]:
    made, operand = node.call, formulas.operand_of(log.call)
    scores = formulas.operand_of(made) if made else None
    if made is None or operand is None or scores is None or log.site.callee != "log":
        return []
    if is_complement:
        subtraction = log.tensor.node.call
        is_direct = subtraction is not None and subtraction.site == operand
        operand = formulas.operand_of(subtraction) if subtraction and is_direct else None
    if operand is None or _is_overwritten(made):
        return []
    if node.op == "sigmoid" and _is_still_at_hand(operand, made.site, scores):
        name = spelling_of("torch.nn.functional.logsigmoid", log.site)
        edit = Replace(log.site, f"{name.code}({'-' * is_complement}{{0}})", (scores,))
        return [Fix("Use `logsigmoid`", (edit, *name.imports))]
    dim = _dim_of(made, scores) if node.op == "softmax" and not is_complement else None
    if dim is None:
        return []
    # `log(p[rows, labels])` picks from the logarithms in the same way.
    picked, picking = operand, ""
    while picked != made.site and (inner := _picked_from(picked)) is not None:
        picked = inner
        picking = operand.file.lines.between(picked.span.end, operand.span.end)
    is_plain = picked.span.start == operand.span.start and "{" not in picking
    if not is_plain or not _is_still_at_hand(picked, made.site, scores):
        return []
    edit = Replace(log.site, f"{{0}}.log_softmax(dim={dim}){picking}", (scores,))
    return [Fix("Use `log_softmax`", (edit,))]


def _is_overwritten(activation: Call) -> bool:
    """Whether its input is changed in place, so that it cannot be read again."""
    return any(facts.storage.writes for facts in tensors.operands_of(activation))


def _picked_from(site: Site) -> Site | None:
    if (parts := syntax.subscripted(site)) is not None:
        return parts[0]
    is_method = symbols.function_called(site) is None
    return site.receiver if is_method and site.callee in _PICKING else None


def _dim_of(softmax: Call, scores: Site) -> str | None:
    if softmax.module is not None:
        made = softmax.module.made_by
        is_layer = softmax.module.cls.site is None and softmax.site.callee == softmax.module.name
        dim = syntax.argument_of(made.site, "dim", 0) if made and is_layer else None
        return dim.text if dim and syntax.integer_in(dim) is not None else None
    dim = syntax.argument_of(softmax.site, "dim", 0 if scores == softmax.site.receiver else 1)
    return dim.text if dim and "dtype" not in softmax.kwargs else None


def _is_never_read(expression: Site) -> bool:
    """Whether it goes into a variable that its block assigns again before anything reads it."""
    name = syntax.assigned_to(expression)
    if name is None or not name.text.isidentifier() or variables.later_reads(name):
        return False
    following = (s for s in syntax.block_of(expression) if s.line > expression.line)
    assignments = (syntax.sides_of(s) for s in following if not syntax.operator_of(s))
    return any(sides[0].text == name.text for sides in assignments if sides)
