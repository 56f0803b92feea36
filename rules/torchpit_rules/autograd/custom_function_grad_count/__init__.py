from __future__ import annotations

import re

from torchpit.query import Site, events, symbols, syntax, tensors, values
from torchpit.rulekit import Context, Evidence, Fix, Replace, Rule, Severity, note

rule = Rule("custom-function-grad-count", severity=Severity.ERROR)


@rule.on(events.CustomFunctionCall)
def in_source(event: events.CustomFunctionCall, ctx: Context) -> None:
    cls, expected = event.function, event.argument_count
    if not isinstance(cls, values.Class) or cls.site is None or expected is None:
        return
    backward = syntax.functions_in(cls.site).get("backward")
    returns = syntax.returned_values(backward) if backward else []
    counts = {syntax.gradients_in(one, backward) for one in returns if backward}
    got = counts.pop() if len(counts) == 1 else None
    if got is None or got >= expected or len(event.call.kwargs) > 0:
        return
    runs = [
        later
        for later in ctx.trace.with_same_run(events.Backward, event)
        for node in later.graph.members(later.runs)
        if node.op == cls.name and node.requires_grad and node.call and node.call.site == event.site
    ]
    because = [note(event.site, f"`apply` gets {expected} arguments")]
    ctx.report(
        returns[0],
        _message(cls.name, expected, got)
        + ("" if runs else ", so a backward pass through it fails"),
        because=because + [note(later.site, "fails here") for later in runs[:1]],
        fixes=_pad(returns, event, expected - got),
        severity=None if runs else Severity.WARNING,
    )


@rule.on_crash(r"returned an incorrect number of gradients")
def in_traceback(crash: Evidence, ctx: Context) -> None:
    text = " ".join(crash.message.split())
    found = re.search(r"(\w+?)Backward returned .*?expected (\d+), got (\d+)", text)
    if found is None:
        ctx.report(crash.span, "a custom `backward` must return one value for each input")
        return
    name, expected, got = found[1], int(found[2]), int(found[3])
    cls = symbols.only_definition(ctx.trace.files, "class", name)
    backward = cls and syntax.functions_in(cls).get("backward")
    returns = syntax.returned_values(backward) if backward else []
    wrong = [
        one for one in returns if backward and syntax.gradients_in(one, backward) in (got, None)
    ]
    if not wrong or crash.span is None:
        ctx.report(crash.span, _message(name, expected, got))
        return
    calls = ctx.trace.events(events.CustomFunctionCall)
    own = next((call for call in calls if getattr(call.function, "name", None) == name), None)
    is_plain = got == 1 or all(syntax.elements_of(one) for one in wrong)
    ctx.report(
        wrong[0],
        _message(name, expected, got),
        because=[note(crash.span, "fails here")],
        fixes=_pad(wrong, own, expected - got) if is_plain and got < expected else [],
    )


def _message(name: str, expected: int, got: int) -> str:
    gradients = f"{got} gradient{'s' * (got != 1)}"
    return f"`{name}.backward` returns {gradients} for {expected} input{'s' * (expected != 1)}"


def _pad(returns: list[Site], call: events.CustomFunctionCall | None, missing: int) -> list[Fix]:
    """`None` is right only for inputs that take no gradient."""
    last = call.call.args[-missing:] if call else ()
    if any(isinstance(one, tensors.Tensor) and one.facts.requires_grad for one in last):
        return []
    edits = []
    for returned in returns:
        parts = syntax.elements_of(returned) or [returned]
        if returned.text.startswith("[") or "#" in returned.text:
            return []
        listed = [f"{{{index}}}" for index in range(len(parts))] + ["None"] * missing
        edits.append(Replace(returned, ", ".join(listed), tuple(parts)))
    return [Fix("Return `None` for each input that takes no gradient", tuple(edits))]
