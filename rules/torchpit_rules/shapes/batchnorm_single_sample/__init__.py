from __future__ import annotations

from torchpit.query import assumptions, events, faults, modules, order, sizes, syntax
from torchpit.rulekit import (
    INPUT_AS_PRINTED,
    Context,
    Evidence,
    Fix,
    InsertStatement,
    Operands,
    Replace,
    Rule,
    Severity,
    note,
    spelling_of,
)
from torchpit_rules.shapes import loaders
from torchpit_rules.shapes.messages import numbers_at, show, subject

rule = Rule("batchnorm-single-sample", severity=Severity.ERROR)

_MESSAGE = r"Expected more than 1 (?:value per channel|spatial element) when training"
_SHAPE = r"when training, got input size (?:torch\.Size\()?\[([\d, ]+)\]"


@rule.on(faults.SingleValuePerChannel)
def in_source(fault: faults.SingleValuePerChannel, ctx: Context) -> None:
    name, shape = subject(fault.call), fault.input.shape
    if fault.op != "batch_norm":
        ctx.report(fault.site, f"{name} has one value to normalise over, in {show(shape)}")
        return
    loader = order.loader_around(ctx.trace, fault)
    is_last_batch = assumptions.LAST_BATCH in fault.assumptions
    may_skip = is_last_batch and (loader is None or loaders.may_skip_batches(loader, fault))
    ctx.assume(assumptions.guess("the loop does not skip its last batch"), when=may_skip)
    if INPUT_AS_PRINTED in fault.assumptions:
        is_last_batch = _may_be_last_batch(ctx, fault)
    _report(ctx, fault, name, shape, is_last_batch)


def _shape(crash: Evidence) -> tuple[int, ...]:
    return next(iter(numbers_at(_SHAPE, crash)), (1,))


def _operands(crash: Evidence) -> Operands | None:
    if "spatial element" in crash.message or "group_norm" in crash.library_functions:
        return None
    return Operands(faults.SingleValuePerChannel, ("",), _shape(crash))


@rule.on_crash(_MESSAGE, confirms=faults.SingleValuePerChannel, operands=_operands)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    shape = _shape(crash)
    if _operands(crash) is None:
        ctx.report(crash.span, f"a norm layer has one value to normalise over, in {show(shape)}")
    elif found := ctx.at_crash(events.Event):  # the layer is out of sight, and the loader is not
        _report(ctx, found[0], "batch norm", shape, _may_be_last_batch(ctx, found[0]))
    else:
        ctx.report(crash.span, _message("batch norm", shape))


def _may_be_last_batch(ctx: Context, event: events.Event) -> bool:
    loader = order.loader_around(ctx.trace, event)
    return bool(loader and loaders.keeps_last_batch(loader)) and loaders.full_batch(ctx, event) != 1


def _message(name: str, shape: sizes.Shape) -> str:
    return f"{name} cannot train on one value for each channel, in {show(shape)}"


def _report(
    ctx: Context, event: events.Event, name: str, shape: sizes.Shape, is_last_batch: bool
) -> None:
    failure, runs = note(event.site, "fails here"), modules.calls_around(ctx.trace, event)
    loader = order.loader_around(ctx.trace, event)
    made = loaders.constructor_of(loader) if loader else None
    if runs and _is_inference(ctx, runs[-1]):
        model = syntax.callee_of(runs[-1].site)
        fixes = []
        if model is not None and model.is_dotted_name and not _trains_later(ctx, runs[-1]):
            code = f"{model.text}.eval()"
            fixes = [Fix(f"Call `{code}` first", (InsertStatement(model, code),))]
        message = f"{name} gets a batch of one in training mode: the model needs `eval()` here"
        ctx.report(runs[-1].site, message, because=[failure], fixes=fixes)
    elif is_last_batch and loader is not None and made is not None:
        message = f"the last batch has one sample, on which {name} cannot train"
        ctx.report(made, message, because=[failure], fixes=loaders.dropping_last_batch(ctx, loader))
    else:
        size = made and syntax.argument_of(made, "batch_size", 1)
        norm = modules.constructor_of(runs[0].module) if runs else None
        fixes = _group_norm(ctx, runs[0], runs[-1]) if runs else []
        place = size or made or (norm.site if norm else event.site)
        ctx.report(place, _message(name, shape), because=[failure], fixes=fixes)


def _trains_later(ctx: Context, run: events.ModuleCall) -> bool:
    return any(b.at.time > run.at.time for b in ctx.trace.with_same_run(events.Backward, run))


def _is_inference(ctx: Context, run: events.ModuleCall) -> bool:
    if run.records_graph is False:
        return True
    later = ctx.trace.during(events.Event, run.at.time)
    may_train = (events.Backward, events.Step, events.Unseen)
    return not run.has_unseen_caller and not any(
        isinstance(event, may_train) and event.at.entry is run.at.entry for event in later
    )


def _group_norm(ctx: Context, norm: events.ModuleCall, model: events.ModuleCall) -> list[Fix]:
    """Only for the model's last batch norm, as any after it may fail too."""
    made = modules.constructor_of(norm.module)
    arguments = made and syntax.positional_arguments(made.site)
    later = [run for run in modules.calls_after(ctx.trace, norm) if run.at.time < model.at.time]
    if made is None or not arguments or any("BatchNorm" in r.module.cls.name for r in later):
        return []
    if (
        "BatchNorm" not in norm.module.cls.name
        or sizes.number(norm.module.get("num_features")) == 1
    ):
        return []
    layer = spelling_of("torch.nn.GroupNorm", made.site)
    edit = Replace(made.site, f"{layer.code}(1, {{0}})", (arguments[0],))
    loses_options = bool(arguments[1:] or made.kwargs)
    title = "Use `GroupNorm`, which needs no batch"
    return [Fix(title, (edit, *layer.imports), is_workaround=loses_options)]
