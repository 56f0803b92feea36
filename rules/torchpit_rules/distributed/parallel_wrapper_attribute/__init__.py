from __future__ import annotations

import re

from torchpit.query import Site, assumptions, faults, symbols, syntax, values, variables
from torchpit.rulekit import Context, Evidence, Fix, Replace, Rule, Severity, note

rule = Rule("parallel-wrapper-attribute", severity=Severity.ERROR)

_MESSAGE = r"'((?:Distributed)?DataParallel)' object has no attribute '(\w+)'"


@rule.on(faults.AttributeBehindWrapper)
def in_source(fault: faults.AttributeBehindWrapper, ctx: Context) -> None:
    owner, wrapper = syntax.owner_of(fault.site), fault.wrapper
    is_always = owner is not None and _is_always_wrapped(owner, fault, ctx)
    is_optional = not is_always or bool(fault.assumptions)
    ctx.assume(
        assumptions.guess("this arm is not for the plain model"),
        when=is_optional and _is_other_arm(fault),
    )
    subject = f"`{owner.brief}`" if owner else "the model"
    message = f"{subject} is a `{wrapper.cls.name}`, and `{fault.name}` is on its `.module`"
    because = [note(wrapper.made_by.site, "the model is wrapped here")] if wrapper.made_by else []
    ctx.report(
        fault.site, message, because=because, fixes=_fixes(fault.site, fault.name, is_always)
    )


def _is_always_wrapped(owner: Site, fault: faults.AttributeBehindWrapper, ctx: Context) -> bool:
    observations = variables.held_at(ctx.trace, owner)
    seen = [o.seen for o in observations if o.entry is fault.at.entry]
    return bool(seen) and all(
        isinstance(one, values.Instance) and one.cls is fault.wrapper.cls for one in seen
    )


def _is_other_arm(fault: faults.AttributeBehindWrapper) -> bool:
    """As in `model.module.x if parallel else model.x`, with a test that the analysis cannot tie."""
    around = [s for s in syntax.ancestors(fault.site) if syntax.tests_within(s)][:1]
    return bool(syntax.tests_around(fault.site)) and bool(symbols.attributes(around, "module"))


def _fixes(attribute: Site, name: str, is_always_wrapped: bool) -> list[Fix]:
    owner = syntax.owner_of(attribute)
    # An assignment such as `model.steps += 1` is both a read and a write.
    if owner is None and (sides := syntax.sides_of(attribute)) is not None:
        attribute, owner = sides[0], syntax.owner_of(sides[0])
    if owner is None or not attribute.text.endswith(name):
        return []
    if is_always_wrapped:
        return [
            Fix("Go through `.module`", (Replace(attribute, f"{{0}}.module.{name}", (owner,)),))
        ]
    if not owner.is_dotted_name:
        return []
    edit = Replace(attribute, f'getattr({{0}}, "module", {{0}}).{name}', (owner,))
    return [Fix("Go through `.module` where there is one", (edit,))]


@rule.on_crash(_MESSAGE, confirms=faults.AttributeBehindWrapper)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    found = re.search(_MESSAGE, " ".join(crash.message.split()))
    assert found is not None
    kind, name = found.groups()
    place, is_direct = crash.place, crash.library_functions in ([], ["__getattr__"])
    mentions = symbols.members(place.file, name) if place and is_direct else ()
    reads = [site for site in mentions if place and site.line == place.line]
    message = f"a `{kind}` has no `{name}`: the wrapped model's attributes are on its `.module`"
    if len(reads) == 1:
        ctx.report(reads[0], message, fixes=_fixes(reads[0], name, is_always_wrapped=False))
    else:
        ctx.report(crash.span, message)
