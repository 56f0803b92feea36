from __future__ import annotations

from torchpit.query import Site, Span, assumptions, events, faults
from torchpit.rulekit import (
    Context,
    Edit,
    Evidence,
    Fix,
    Replace,
    Rule,
    Severity,
    note,
    spelling_of,
)
from torchpit_rules.autograd.callers import GRADIENTS_ARE_ON as GRADIENTS_ARE_ON
from torchpit_rules.autograd.callers import may_be_spared

rule = Rule("inference-tensor-in-autograd", severity=Severity.ERROR)


@rule.on(faults.InferenceTensorUsed)
def in_source(fault: faults.InferenceTensorUsed, ctx: Context) -> None:
    ctx.assume(assumptions.guess("its caller is training"), when=may_be_spared(ctx, fault))
    name = f"`{fault.tensor.name}`" if fault.tensor.name else "a tensor"
    _report(ctx, fault.switch.site, name, fault.site, fault.is_written)


@rule.on_crash(
    r"Inference tensors (cannot be saved for backward|do not track version counter)"
    r"|(Inplace update to|requires_grad=True on) inference tensor outside InferenceMode",
    confirms=faults.InferenceTensorUsed,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    made = ctx.trace.events(events.SwitchMade)
    switches = {switch.site for switch in made if switch.name == "inference_mode"}
    is_written = "outside InferenceMode" in crash.message
    if len(switches) == 1 and crash.span is not None:
        _report(ctx, switches.pop(), "a tensor", crash.span, is_written)
    else:
        ctx.report(
            crash.span,
            f"a tensor that was made in `inference_mode` {_cannot(is_written)}: make it under "
            "`no_grad`, or `.clone()` it",
        )


def _cannot(is_written: bool) -> str:
    return f"cannot be {'changed in place outside it' if is_written else 'saved for backward'}"


def _report(ctx: Context, switch: Site, name: str, use: Site | Span, is_written: bool) -> None:
    off = spelling_of("torch.no_grad", switch)
    is_plain = switch.text.endswith(("()", "(True)"))
    edits: tuple[Edit, ...] = (*off.imports, Replace(switch, f"{off.code}()"))
    ctx.report(
        switch,
        f"{name} is made in `inference_mode`, so it {_cannot(is_written)}",
        because=[note(use, "it is changed here" if is_written else "this op needs to save it")],
        # Not safe: the block may write to inference tensors, or hold a layer that should learn.
        fixes=[Fix("Use `torch.no_grad()`", edits)] if is_plain else [],
    )
