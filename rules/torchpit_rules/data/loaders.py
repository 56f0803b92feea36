"""What the rules of this category ask about a loader, and the edits that they share."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TypeVar

from torchpit.query import Call, Site, Span, events, order, syntax, values
from torchpit.rulekit import (
    Context,
    Edit,
    Evidence,
    Fix,
    InsertStatement,
    Note,
    RemoveKeyword,
    SetKeyword,
    note,
)

E = TypeVar("E", bound=events.Event)

_POSITIONS = {"num_workers": 5, "collate_fn": 6, "pin_memory": 7, "worker_init_fn": 10}
# A loader with no workers refuses these.
_NEED_WORKERS = ("multiprocessing_context", "persistent_workers", "prefetch_factor", "timeout")


def passes_through(crash: Evidence, path: str) -> bool:
    """Whether a library's frame has a path that matches, with `/` on every system."""
    frames = (frame for frame in crash.crash.call_chain if not frame.is_user_code)
    return any(re.search(path, re.sub(r"[\\/]+", "/", frame.path)) for frame in frames)


def is_in_loader(crash: Evidence) -> bool:
    return "DataLoader" in crash.crash.wrapper or passes_through(crash, r"torch/utils/data/")


def is_in_default_collate(crash: Evidence) -> bool:
    """Old releases keep it in `dataloader.py`."""
    has_name = "default_collate" in crash.library_functions
    return has_name or passes_through(crash, r"data/_utils/collate\.py")


def may_be_torchs(crash: Evidence) -> bool:
    """For a message of Python's own: torch is on the way, or no frame tells either way."""
    return is_in_loader(crash) or passes_through(crash, r"\btorch/") or not crash.crash.frames


def is_under(call: Call | None, outer: Call | None) -> bool:
    return call is not None and any(each is outer for each in call.stack())


def inside(call: Call | None, kind: type[E], ctx: Context) -> list[E]:
    """The events that happen on behalf of a call, such as a loader's."""
    return [event for event in ctx.trace.events(kind) if is_under(event.call, call)]


def first_line(site: Site) -> Span:
    """What to underline of a statement that may have a body."""
    is_short = site.callee is not None or site.span.end.line == site.line
    return site.focus if is_short else site.file.span_of_line(site.line)


def made_at(epoch: events.LoaderIterated) -> Site:
    return (epoch.loader.made_by or epoch.call).site


def reading_note(event: events.Event) -> Note:
    return note(first_line(event.site), "the loader reads its samples here")


def epoch_at_crash(crash: Evidence, ctx: Context) -> events.LoaderIterated | None:
    """The one loader that the traceback's lines go through."""
    found = ctx.at_crash(events.LoaderIterated) or [
        epoch
        for epoch in ctx.trace.events(events.LoaderIterated)
        for place in filter(None, crash.places)
        if not place.is_stale and place.file.path == epoch.site.file.path
        if place.line == epoch.site.line
    ]
    # A loop includes the lines of its body, where another loader may run.
    lines = {place.line for place in filter(None, crash.places)}
    found = [epoch for epoch in found if epoch.site.line in lines] or found
    found = order.with_seen_callers(found)
    return found[0] if len({made_at(epoch) for epoch in found}) == 1 else None


def report_on_loader(crash: Evidence, ctx: Context, message: str, *, has_fix: bool = False) -> None:
    """On the loader's constructor, if it is known. The fix is to do without workers."""
    epoch = epoch_at_crash(crash, ctx)
    if epoch is None:
        ctx.report(crash.span, message)
    else:
        fixes = without_workers([epoch]) if has_fix else []
        ctx.report(made_at(epoch), message, because=[reading_note(epoch)], fixes=fixes)


def can_edit(epoch: events.LoaderIterated) -> bool:
    """A subclass has its own parameters, and `**options` may hold any keyword."""
    is_plain = syntax.keywords(made_at(epoch)) is not None
    return is_plain and epoch.loader.cls.site is None and made_at(epoch).callee == "DataLoader"


def set_option(epoch: events.LoaderIterated, name: str, code: str) -> Edit:
    return SetKeyword(made_at(epoch), name, code, _POSITIONS[name])


def define_above(site: Site, code: str) -> Edit:
    """At the top level, where a spawned worker can find it."""
    return InsertStatement(syntax.top_statement(site), f"{code}\n\n")


def one_for_each_loader(epochs: Iterable[events.LoaderIterated]) -> list[events.LoaderIterated]:
    return list({made_at(epoch): epoch for epoch in epochs}.values())


def with_collate(epoch: events.LoaderIterated, name: str, code: str, ctx: Context) -> list[Edit]:
    """Defines a `collate_fn`, for this loader and the others in its file with the same samples."""
    sources = {returned.site for returned in epoch.returns}
    alike = one_for_each_loader(
        other
        for other in ctx.trace.events(events.LoaderIterated)
        if other is epoch or (sources and sources == {returned.site for returned in other.returns})
        if made_at(other).file is made_at(epoch).file and can_edit(other)
        if other.options.collate_fn == values.NONE and other.options.batch_size != values.NONE
    )
    first = min(map(made_at, [epoch, *alike]), key=lambda site: site.line)
    return [define_above(first, code), *(set_option(one, "collate_fn", name) for one in alike)]


def without_workers(epochs: Iterable[events.LoaderIterated], *, unpins: bool = False) -> list[Fix]:
    edits: list[Edit] = []
    for epoch in one_for_each_loader(epochs):
        if not can_edit(epoch):
            return []
        made = made_at(epoch)
        edits.append(set_option(epoch, "num_workers", "0"))
        edits += [RemoveKeyword(made, n) for n in _NEED_WORKERS if syntax.argument_of(made, n)]
        if unpins and epoch.options.pin_memory != values.FALSE:
            edits.append(set_option(epoch, "pin_memory", "False"))
    title = "Load in the main process: `num_workers=0`"
    return [Fix(title, tuple(edits), is_workaround=True)] if edits else []
