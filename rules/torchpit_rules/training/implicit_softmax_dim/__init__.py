from __future__ import annotations

from torchpit.query import Site, dataflow, events, order, sizes, symbols, syntax, variables, wording
from torchpit.rulekit import Context, Evidence, Fix, Rule, SetKeyword, Severity

rule = Rule("implicit-softmax-dim", severity=Severity.INFO)

_FUNCTIONS, _LAYERS = ("softmax", "log_softmax", "softmin"), ("Softmax", "LogSoftmax", "Softmin")
_GUESS = "no `dim` is given, so torch picks one from the input's rank, which is deprecated"


@rule.on(events.ImplicitSoftmaxDim)
def in_source(event: events.ImplicitSoftmaxDim, ctx: Context) -> None:
    site = _place_of(event)
    same = [e for e in ctx.trace.events(events.ImplicitSoftmaxDim) if _place_of(e) == site]
    seen = order.with_seen_callers(same)
    if event not in seen:
        return
    shape = sizes.settled(event.tensor.shape)
    if isinstance(shape, tuple) and len(shape) == 3:
        message = (
            f"with no `dim`, torch normalises this {wording.show_shape(shape)} input over "
            "dimension 0, which is usually the batch"
        )
        axes_to_try = (1, -1) if _class_axis(event) == 1 else (-1, 1)
        fixes = [fix for dim in axes_to_try for fix in _with_dim(site, dim)]
        ctx.report(site, message, fixes=fixes, severity=Severity.WARNING)
    elif event.axis is not None and {e.axis for e in seen} == {event.axis}:
        message = f"no `dim` is given, so torch picks {event.axis} here, which is deprecated"
        # Safe where no caller can bring another rank: this is then the `dim` that torch picks.
        is_same = _has_one_rank(event, site)
        # Otherwise -1 suits both one sample and a batch of them.
        is_last = not is_same and (event.axis == 0 or _class_axis(event) == -1)
        is_last = is_last and isinstance(shape, tuple) and len(shape) < 3
        ctx.report(site, message, fixes=_with_dim(site, -1 if is_last else event.axis, is_same))
    else:
        axes = {_class_axis(other) for other in seen}
        axis = axes.pop() if len(axes) == 1 else None
        ctx.report(site, _GUESS, fixes=[] if axis is None else _with_dim(site, axis))


@rule.on_crash(r"Implicit dimension choice for \w+", confirms=events.ImplicitSoftmaxDim)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    ctx.report(crash.only_call(*_FUNCTIONS) or crash.span, _GUESS)


def _class_axis(event: events.ImplicitSoftmaxDim) -> int | None:
    """Where the op that gave the scores their shape puts its outputs."""
    op = dataflow.last_reshaping(event.tensor.node).op
    if op.startswith("conv"):
        return 1
    is_vector = len(sizes.dims_of(event.tensor.shape) or ()) == 1
    return -1 if is_vector or op in ("linear", "matmul", "bmm") else None


def _has_one_rank(event: events.ImplicitSoftmaxDim, site: Site) -> bool:
    """Whether the call is at the top of its file, or its input is reshaped right there."""
    if site != event.site or event.call.module is not None:
        return False
    if syntax.function_of(site) is None:
        return not syntax.loops_around(site)
    scores = syntax.argument_of(site, "input", 0)
    made = scores and (variables.values_of(scores) or [scores])
    return bool(made) and all(
        one.callee in ("view", "reshape")
        and symbols.function_called(one) is None
        and len(syntax.positional_arguments(one) or ())
        == len(sizes.dims_of(event.tensor.shape) or ())
        > 1
        for one in made or ()
    )


def _place_of(event: events.ImplicitSoftmaxDim) -> Site:
    layer = event.call.module
    if layer is not None and layer.cls.name in _LAYERS and layer.made_by is not None:
        return layer.made_by.site
    return event.site


def _with_dim(site: Site, dim: int, is_same: bool = False) -> list[Fix]:
    if site.callee not in _FUNCTIONS + _LAYERS:
        return []
    edit = SetKeyword(site, "dim", str(dim), int(site.callee in _FUNCTIONS))
    return [Fix(f"Pass `dim={dim}`", (edit,), safe=is_same)]
