from __future__ import annotations

from torchpit.query import Call, Site, events, syntax
from torchpit.rulekit import Context, Fix, Replace, Rule, Severity, spelling_of
from torchpit_rules.dtypes import formulas

rule = Rule("unstable-math", severity=Severity.HINT)


def _use(function: str, call: Call, operand: Site | None, *rest: tuple[str, Site]) -> list[Fix]:
    if operand is None or (call.site.callee or "").endswith("_") or syntax.sides_of(call.site):
        return []
    if "out" in call.kwargs:
        return []
    name = spelling_of(function, call.site)
    keywords = "".join(f", {keyword}={{{i}}}" for i, (keyword, _) in enumerate(rest, 1))
    edit = Replace(call.site, f"{name.code}({{0}}{keywords})", (operand, *(s for _, s in rest)))
    return [Fix(f"Use `{name.code}`", (edit, *name.imports))]


@rule.on(events.Logarithm)
def on_log(log: events.Logarithm, ctx: Context) -> None:
    node = log.tensor.node
    if log.site.callee != "log" or log.is_written or node.call is None or not node.inputs:
        return
    inner, operand = node.inputs[0], formulas.inlined_operand(log.call, node)
    exponent = operand and formulas.inlined_operand(node.call, inner)
    if node.op == "add" and formulas.has_one_at(node, 0, 1) and inner.op == "exp":
        message = "`log(1 + exp(x))` overflows for large `x`; `softplus` does not"
        fixes = _use("torch.nn.functional.softplus", log.call, exponent)
        ctx.report(log.site, message, fixes=fixes, severity=Severity.INFO)
    elif node.op == "add" and formulas.has_one_at(node, 0, 1):
        message = "`log(1 + x)` loses small values of `x`; `log1p` keeps them"
        ctx.report(log.site, message, fixes=_use("torch.log1p", log.call, operand))
    elif node.op == "sum" and inner.op == "exp" and inner.inputs[0].op != "sub":
        if exponent and syntax.is_difference(exponent):  # of values that are not known
            return
        first = 0 if formulas.operand_of(node.call) == node.call.site.receiver else 1
        given = [
            (name, site)
            for position, name in enumerate(("dim", "keepdim"), first)
            if (site := syntax.argument_of(node.call.site, name, position))
        ]
        is_plain = given and set(node.call.kwargs) <= {"dim", "keepdim"}
        fixes = _use("torch.logsumexp", log.call, exponent, *given) if is_plain else []
        message = "`log(sum(exp(x)))` overflows for large `x`; `logsumexp` does not"
        ctx.report(log.site, message, fixes=fixes, severity=Severity.INFO)


@rule.on(events.ExpMinusOne)
def on_exp(event: events.ExpMinusOne, ctx: Context) -> None:
    exponent = formulas.inlined_operand(event.call, event.exponential.node)
    if exponent is not None and "alpha" not in event.call.kwargs:
        message = "`exp(x) - 1` loses small values of `x`; `expm1` keeps them"
        ctx.report(event.site, message, fixes=_use("torch.expm1", event.call, exponent))
