from __future__ import annotations

import re

from torchpit.query import events
from torchpit.rulekit import Context, Evidence, Rule, Severity, note

rule = Rule("optimizer-state-mismatch", severity=Severity.ERROR)

_SAME = "build it as the saved one was built, with the same layers frozen"


@rule.on_crash(r"loaded state dict (has a different number of|contains a) parameter group")
def on_groups(crash: Evidence, ctx: Context) -> None:
    differs = (
        "number of parameter groups"
        if "different number" in crash.message
        else "number of parameters"
    )
    owners = {load.owner for load in ctx.at_crash(events.StateLoad)}
    built = [e.site for e in ctx.trace.events(events.NewOptimizer) if e.optimizer in owners]
    message = f"this optimizer has another {differs} than the saved one: {_SAME}"
    if built and crash.span is not None:
        ctx.report(built[-1], message, because=[note(crash.span, "its state is loaded here")])
    else:
        ctx.report(crash.only_call("load_state_dict") or crash.span, message)


@rule.on_crash(r"param 'initial_lr' is not specified")
def on_initial_lr(crash: Evidence, ctx: Context) -> None:
    ctx.report(
        crash.span,
        "`last_epoch` needs an optimizer that has had a scheduler: build the scheduler without "
        "it, then load the optimizer's and the scheduler's state",
    )


@rule.on_crash(r"^'\w+'$|object has no attribute '(defaults|param_groups|_optimizer_\w+)'")
def on_other_state(crash: Evidence, ctx: Context) -> None:
    frames = crash.crash.frames
    if not frames or not re.search(r"torch[\\/]optim[\\/]", frames[-1].path):
        return
    name = re.findall(r"'(\w+)'", crash.message)[-1]
    is_loading = "load_state_dict" in crash.library_functions
    if "no attribute" in crash.message:
        if is_loading:
            ctx.report(
                crash.span,
                f"this optimizer has no `{name}` to resume with: its class does not run "
                "`Optimizer.__init__`, so load the state into the optimizer that it wraps",
            )
    elif is_loading and name in ("param_groups", "state"):
        ctx.report(
            crash.only_call("load_state_dict") or crash.span,
            f"this has no `{name}`, so it is no optimizer's state: pass the checkpoint's entry "
            "from `optimizer.state_dict()`",
        )
    elif is_loading or name in (
        "betas",
        "momentum",
        "exp_avg",
        "exp_avg_sq",
        "square_avg",
        "step",
        "alpha",
    ):
        ctx.report(
            crash.span,
            f"the optimizer's state has no `{name}`: it was loaded from another kind of optimizer",
        )
