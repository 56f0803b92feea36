"""What ties two steps together, and the ways to cut the tie."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.query import Site, events, graphs, syntax
from torchpit.rulekit import Context, Edit, Fix, Note, RemoveKeyword


class Cause(NamedTuple):
    site: Site
    text: str  # the message goes on with "a graph that…"
    fixes: list[Fix]
    notes: tuple[Note, ...] = ()


def fix_with(ctx: Context, carry: graphs.Carry, title: str, edits: list[Edit]) -> list[Fix]:
    """`retain_graph=True` goes too, where it only hid the fault."""
    site = carry.backward.site
    passes = ctx.trace.with_same_run(events.Backward, carry.backward)
    flag = syntax.argument_of(site, "retain_graph")
    is_alone = all(p is carry.backward or carry.current not in p.at.passes for p in passes)
    spare = (
        [RemoveKeyword(site, "retain_graph")] if flag and flag.text == "True" and is_alone else []
    )
    return [Fix(title, (*edits, *spare))] if edits else []
