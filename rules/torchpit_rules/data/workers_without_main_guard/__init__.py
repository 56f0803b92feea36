from __future__ import annotations

from collections.abc import Iterator

from torchpit.query import Site, assumptions, events, order, syntax
from torchpit.rulekit import (
    Advice,
    Context,
    Evidence,
    Fix,
    Installation,
    Rule,
    Severity,
    WrapInBlock,
    note,
)
from torchpit_rules.data import loaders

rule = Rule("workers-without-main-guard", severity=Severity.WARNING)

_GUARD = 'if __name__ == "__main__":'
_PROBLEM = f"each worker runs the script again, and this line is not under `{_GUARD[:-1]}`"


def _runs_on_import(event: events.Event, ctx: Context) -> bool:
    file, stack = ctx.trace.file, event.stack
    if event.has_unseen_caller or stack[-1].file is not file or file.notebook:
        return False
    return not any(map(syntax.is_under_main_guard, stack))


@rule.on(events.LoaderIterated)
def in_source(epoch: events.LoaderIterated, ctx: Context) -> None:
    def is_at_risk(one: events.LoaderIterated) -> bool:
        may_spawn = one.workers is not None and one.workers.start_method not in ("fork", None)
        return may_spawn and _runs_on_import(one, ctx)

    workers, epochs = epoch.workers, ctx.trace.events(events.LoaderIterated)
    if workers is None or not is_at_risk(epoch) or next(filter(is_at_risk, epochs)) is not epoch:
        return
    if workers.are_spawned:
        ctx.assume(*workers.defaults)
        _report(epoch, f"under `{workers.start_method}`, {_PROBLEM}", ctx, Severity.ERROR)
    elif order.never(ctx.trace, events.StartMethodSet, about=[], before=epoch):
        ctx.assume(assumptions.SPAWNED_WORKERS)
        _report(epoch, _PROBLEM, ctx, Severity.ERROR)


@rule.on_crash(r"finished its bootstrapping phase")
def in_child(crash: Evidence, ctx: Context) -> None:
    if loaders.may_be_torchs(crash):
        _explain(crash, ctx)


@rule.on_crash(r"^$|Errno 32|context has already been set")
def by_its_frames(crash: Evidence, ctx: Context) -> None:
    """The child's traceback cut short, or the parent's when the child has died."""
    functions = {frame.function for frame in crash.crash.call_chain}
    is_second_run = "_fixup_main_from_path" in functions
    if "context" in crash.message:
        epochs = ctx.trace.events(events.LoaderIterated)
        if is_second_run and any(epoch.workers for epoch in epochs):
            _explain(crash, ctx)
    elif "Errno" in crash.message:
        is_starting = {"start", "_Popen"} <= functions and loaders.is_in_loader(crash)
        if is_starting and not crash.crash.is_consequence and not _is_guarded(crash):
            _explain(crash, ctx)
    elif is_second_run and not crash.crash.exception:
        is_looping = "__iter__" in functions  # the cut may have taken torch's own frames
        if is_looping or loaders.may_be_torchs(crash):
            _explain(crash, ctx)


@rule.on_installation
def in_installation(found: Installation) -> Iterator[Advice]:
    if found.start_method not in ("fork", None):
        message = f"workers start by `{found.start_method}` here, so each runs your script again"
        yield Advice(Severity.INFO, message, f"keep its work under `{_GUARD[:-1]}`")


def _is_guarded(crash: Evidence) -> bool:
    sites = (syntax.statement_on(place.file, place.line) for place in filter(None, crash.places))
    return any(site is not None and syntax.is_under_main_guard(site) for site in sites)


def _explain(crash: Evidence, ctx: Context) -> None:
    # The first loader with workers may come before the line that failed, in another branch.
    failed = loaders.epoch_at_crash(crash, ctx)
    for epoch in ctx.trace.events(events.LoaderIterated):
        if (epoch.workers or epoch is failed) and _runs_on_import(epoch, ctx):
            return _report(epoch, _PROBLEM, ctx)
    place = next(iter(crash.places), None)
    site = place and not place.is_stale and syntax.statement_on(place.file, place.line)
    if not site or _is_guarded(crash) or syntax.is_in_definition(site):
        return ctx.report(
            crash.span, f"each worker runs the script again: start it under `{_GUARD}`"
        )
    return ctx.report(loaders.first_line(site), _PROBLEM, fixes=_guard(site, ctx))


def _report(
    epoch: events.LoaderIterated, message: str, ctx: Context, severity: Severity | None = None
) -> None:
    outermost = epoch.stack[-1]
    because = [note(loaders.made_at(epoch), "this loader has worker processes")]
    because += [loaders.reading_note(epoch)] if outermost != epoch.site else []
    fixes = _guard(outermost, ctx)
    if epoch.workers is None or epoch.workers.start_method == "default":
        epochs = ctx.trace.events(events.LoaderIterated)
        fixes += loaders.without_workers(e for e in epochs if e.workers or e is epoch)
    ctx.report(
        loaders.first_line(outermost), message, because=because, fixes=fixes, severity=severity
    )


def _guard(site: Site, ctx: Context) -> list[Fix]:
    first = syntax.top_statement(site)
    runs = syntax.runs_to_guard(first)
    if not runs:
        return []
    # A worker's start method is already set, so setting it again raises.
    for setting in ctx.trace.events(events.StartMethodSet):
        if not setting.is_forced and not setting.at.is_handled and _runs_on_import(setting, ctx):
            earlier = syntax.top_statement(setting.stack[-1])
            if earlier.line < first.line and earlier.span == setting.site.span:
                runs.insert(0, (earlier, earlier))
            elif earlier.line < first.line:
                return []
    edits = tuple(WrapInBlock(start, _GUARD, last) for start, last in runs)
    return [Fix(f"Put the work under `{_GUARD[:-1]}`", edits)]
