from __future__ import annotations

from torchpit.rulekit import (
    Context,
    Evidence,
    Fix,
    Rule,
    SetKeyword,
    Severity,
    Site,
    events,
    shapes,
    wording,
)

rule = Rule("implicit-softmax-dim", severity=Severity.INFO)

_FUNCTIONS, _LAYERS = ("softmax", "log_softmax", "softmin"), ("Softmax", "LogSoftmax", "Softmin")
_GUESS = "no `dim` is given, so torch picks one from the input's rank, which is deprecated"


@rule.on(events.ImplicitSoftmaxDim)
def in_source(event: events.ImplicitSoftmaxDim, ctx: Context) -> None:
    site = _place_of(event)
    same = [e for e in ctx.trace.events(events.ImplicitSoftmaxDim) if _place_of(e) == site]
    seen = [e for e in same if e.at.entry.function is None] or same
    if event not in seen:
        return
    shape = shapes.settled(event.tensor.shape)
    if isinstance(shape, tuple) and len(shape) == 3:
        message = (
            f"with no `dim`, torch normalises this {wording.show_shape(shape)} input over "
            "dimension 0, which is usually the batch"
        )
        fixes = [*_with_dim(site, -1), *_with_dim(site, 1)]
        ctx.report(site, message, fixes=fixes, severity=Severity.WARNING)
    elif event.axis is not None and {e.axis for e in seen} == {event.axis}:
        message = f"no `dim` is given, so torch picks {event.axis} here, which is deprecated"
        ctx.report(site, message, fixes=_with_dim(site, event.axis, is_same=True))
    else:
        ctx.report(site, _GUESS, fixes=_with_dim(site, -1))


@rule.on_crash(r"Implicit dimension choice for \w+", confirms=events.ImplicitSoftmaxDim)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    call = crash.only_call(*_FUNCTIONS)
    ctx.report(call or crash.span, _GUESS, fixes=_with_dim(call, -1) if call else [])


def _place_of(event: events.ImplicitSoftmaxDim) -> Site:
    layer = event.call.module
    if layer is not None and layer.cls.name in _LAYERS and layer.made_by is not None:
        return layer.made_by.site
    return event.site


def _with_dim(site: Site, dim: int, *, is_same: bool = False) -> list[Fix]:
    if site.callee not in _FUNCTIONS + _LAYERS:
        return []
    edit = SetKeyword(site, "dim", str(dim), int(site.callee in _FUNCTIONS))
    return [Fix(f"Pass `dim={dim}`", (edit,), safe=is_same)]
