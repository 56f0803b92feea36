"""A line that needs CUDA, in a script that is written to run without it too."""

from __future__ import annotations

from torchpit.query import (
    Site,
    assumptions,
    events,
    launches,
    order,
    symbols,
    syntax,
    values,
    variables,
)
from torchpit.rulekit import Context, Fix, Replace, Severity, WrapInBlock, note, spelling_of

# With more such statements, or more than it has fallbacks, a script is written for a GPU.
_MOST_SLIPS = 3
_CUDA = (values.Const("cuda"), values.Const("cuda:0"))


def report(need: events.GpuRequired, ctx: Context) -> None:
    fallbacks = [] if need.is_guarded else _fallbacks(need, ctx)
    if not fallbacks or _is_job_for_gpus(need, ctx):
        return
    slips = _slips(need, ctx)
    count = len(set(map(syntax.statement_of, slips)))
    is_for_gpus = count > min(_MOST_SLIPS, len({one.site for one in fallbacks}))
    ctx.assume(assumptions.WITHOUT_A_GPU)
    ctx.assume(
        assumptions.guess("this line runs where there is no GPU"), when=need.site not in slips
    )
    is_later = is_for_gpus and need.site != slips[0]
    ctx.assume(assumptions.NOT_REPORTED_ELSEWHERE, when=is_later)
    others = f", as do {count - 1} later statements" if count > 2 else ", as does a later one"
    subject = ".cuda()" if need.site.callee == "cuda" else need.site.brief
    ctx.report(
        need.site,
        f"the script falls back to the CPU, but `{subject}` needs CUDA{others * is_for_gpus}",
        because=[note(fallbacks[0].site, "this uses the GPU only if there is one")],
        fixes=_fixes(need, fallbacks),
        # A cell that fails does not stop the next.
        severity=Severity.INFO if is_for_gpus or need.site.file.notebook else None,
        topic="fallback",
    )


def _fallbacks(need: events.Event, ctx: Context) -> list[events.Event]:
    """The moves that happen only where there is a GPU."""
    chosen = ctx.trace.with_same_run(events.DeviceFallback, need)
    guarded = (
        other
        for other in ctx.trace.with_same_run(events.GpuRequired, need)
        if other.site.file in (need.site.file, ctx.trace.file)  # a helper serves other scripts too
        if other.is_move and launches.is_ruled_out(ctx.trace, other, launches.NO_GPU)
    )
    return [*chosen, *guarded]


def _is_job_for_gpus(need: events.Event, ctx: Context) -> bool:
    for group in ctx.trace.with_same_run(events.ProcessGroup, need):
        if group.is_created and assumptions.implies(need.at.guard, group.at.guard):
            backend = group.call.kwargs.get("backend", (*group.call.args, values.NONE)[0])
            if values.Const("gloo") not in values.alternatives(backend):
                return True
    return False


def _slips(need: events.Event, ctx: Context) -> list[Site]:
    """The calls that surely fail without a GPU, in the order of the run."""
    needs = ctx.trace.with_same_run(events.GpuRequired, need)
    unguarded = [one for one in needs if not one.is_guarded and not one.at.is_handled]
    first = {one.site: one for one in reversed(unguarded)}
    sure = (one for one in first.values() if _surely_runs(one, ctx))
    return [one.site for one in sorted(sure, key=lambda one: one.at.time)]


def _surely_runs(need: events.GpuRequired, ctx: Context) -> bool:
    """A loop that runs no model may be one over the GPUs, which then has no pass."""
    own = order.innermost_pass(need)
    is_plain_move = need.site.callee == "cuda" and not syntax.positional_arguments(need.site)
    if own is not None and not is_plain_move:
        if not any(own in call.at.passes for call in ctx.trace.events(events.ModuleCall)):
            return False
    return launches.surely_runs(ctx.trace, need, launches.NO_GPU)


def _fixes(need: events.GpuRequired, fallbacks: list[events.Event]) -> list[Fix]:
    site = need.site
    if not need.is_move:
        if not syntax.is_statement(site):
            return []
        test = spelling_of("torch.cuda.is_available", site)
        header = f"if {test.code}():"
        return [Fix(f"Put it under `{header}`", (WrapInBlock(site, header), *test.imports))]
    named = (one.device for one in fallbacks if isinstance(one, events.DeviceFallback))
    usable = (one for one in named if one and one.is_dotted_name)
    device = next((one.text for one in usable if variables.is_usable_at(one, site)), None)
    edit = _to_device(need, device) if device else None
    return [Fix(f"Use `{device}`", (edit,))] if edit else []


def _to_device(need: events.GpuRequired, device: str) -> Replace | None:
    site, arguments = need.site, syntax.positional_arguments(need.site)
    options = syntax.keywords(site)
    if arguments is None or options is None:
        return None
    if site.callee == "cuda" and site.receiver:
        if arguments or options.keys() - {"non_blocking"} or "{" in site.text:
            return None
        passed = ", ".join([device, *(one.text for one in options.values())])
        return Replace(site, f"{{0}}.to({passed})", (site.receiver,))
    if (name := symbols.function_called(site) or "").startswith("torch.cuda."):
        cpu_type = spelling_of(name.replace(".cuda.", "."), site)
        is_plain = all(values.is_number(one) for one in need.call.args) and not options
        if cpu_type.imports or not is_plain:
            return None
        sizes = ", ".join(f"{{{index}}}" for index in range(len(arguments)))
        return Replace(site, f"{cpu_type.code}({sizes}).to({device})", tuple(arguments))
    written = (one for one, value in need.call.written if value in _CUDA and syntax.is_literal(one))
    return next((Replace(one, device) for one in written), None)
