"""Statements such as `x.cuda()`, whose result is lost."""

from __future__ import annotations

from torchpit.query import Site, events, syntax
from torchpit.rulekit import Fix, Replace

MOVES = ("to", "cuda", "cpu")


def operand_of(event: events.Discarded) -> Site | None:
    """The variable that the statement was meant to change."""
    site = event.site.receiver if event.is_method else syntax.argument_of(event.site, "input", 0)
    while site is not None and event.is_method and site.receiver is not None:
        site = site.receiver
    return site if site is not None and site.is_dotted_name else None


def assignment(event: events.Discarded, variable: Site) -> list[Fix]:
    # A module refuses a plain tensor in the place of a parameter.
    if getattr(event.operand, "is_parameter", False):
        return []
    edit = Replace(syntax.statement_of(event.site), "{0} = {1}", (variable, event.site))
    return [Fix(f"Assign the result to `{variable.brief}`", (edit,))]
