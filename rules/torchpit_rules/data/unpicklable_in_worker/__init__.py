from __future__ import annotations

import re

from torchpit.query import Site, faults, syntax, values
from torchpit.rulekit import Context, Evidence, Fix, MoveStatement, Replace, Rule, Severity, note
from torchpit_rules.data import loaders

rule = Rule("unpicklable-in-worker", severity=Severity.ERROR)

_NAMES = {"collate_fn": "collate", "worker_init_fn": "init_worker", "dataset": "transform_sample"}
_REFUSAL = r"[Cc]an(?:'|no)t pickle|Can't get local object|objects cannot be pickled"


@rule.on(faults.WorkerArgumentNotPicklable)
def in_source(fault: faults.WorkerArgumentNotPicklable, ctx: Context) -> None:
    value = fault.held.value
    if isinstance(value, values.Function):
        site = value.site
        what = "a lambda" if value.name == "<lambda>" else f"the local function `{value.name}`"
    elif isinstance(value, values.Instance) and value.cls.site is not None:
        site, what = value.cls.site, f"the local class `{value.cls.name}`"
    else:
        return
    epochs = [f.epoch for f in ctx.trace.with_same_run(faults.WorkerArgumentNotPicklable, fault)]
    message = f"{what} cannot be pickled, so it cannot reach the loader's workers"
    ctx.report(
        loaders.first_line(site),
        message,
        because=[note(loaders.made_at(fault.epoch), f"it is passed in `{fault.held.option}`")],
        fixes=[*_at_top_level(fault, site, ctx), *loaders.without_workers(epochs)],
    )


def _at_top_level(fault: faults.WorkerArgumentNotPicklable, site: Site, ctx: Context) -> list[Fix]:
    value, found = fault.held.value, ctx.trace.events(faults.WorkerArgumentNotPicklable)
    others = (f for f in found if getattr(f.held.value, "site", None) != site)
    if not isinstance(value, values.Function) or not syntax.can_stand_at_top(site):
        return []
    if site.file.notebook or ctx.to_get_past(others):
        return []
    title = "Make it a top-level function"
    if value.name != "<lambda>":
        move = MoveStatement(site, syntax.top_statement(site))
        is_free = syntax.is_name_free_at_top(value.name, site.file)
        return [Fix(title, (move,))] if is_free and syntax.function_of(site) else []
    name = syntax.unused_name(_NAMES[fault.held.option], site.file)
    code = syntax.lambda_as_def(site, name)
    return [Fix(title, (loaders.define_above(site, code), Replace(site, name)))] if code else []


@rule.on_crash(_REFUSAL, confirms=faults.WorkerArgumentNotPicklable)
def on_starting(crash: Evidence, ctx: Context) -> None:
    if loaders.is_in_loader(crash) or loaders.passes_through(crash, r"torch/multiprocessing/"):
        found = re.search(
            r"(?:object|pickle|function) '?([\w.<>]*\w>?)'?(?: objects?| at|$)", crash.message
        )
        what = f"`{found[1]}`" if found else "something that the workers need"
        message = f"{what} cannot be pickled: define it at the top level, or make it in the worker"
        loaders.report_on_loader(crash, ctx, message, has_fix=True)


@rule.on_crash(
    r"Got pickle error when attempting to start a worker",
    confirms=faults.WorkerArgumentNotPicklable,
)
def in_warning(crash: Evidence, ctx: Context) -> None:
    loaders.report_on_loader(crash, ctx, "something that the workers need cannot be pickled")


@rule.on_crash(r"Can't get attribute '\w+' on <module '__(?:mp_)?main__'")
def in_child(crash: Evidence, ctx: Context) -> None:
    frames = crash.crash.frames
    if frames and frames[-1].function in ("_main", "_serve_one") and not frames[-1].is_user_code:
        name = crash.message.split("'")[2]
        advice = "define it in a `.py` file, outside the `__main__` guard"
        ctx.report(crash.span, f"a spawned worker cannot find `{name}`: {advice}")
