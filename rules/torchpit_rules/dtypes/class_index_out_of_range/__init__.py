from __future__ import annotations

import re

from torchpit.query import Node, dataflow, events, faults, sizes, tensors, values, wording
from torchpit.rulekit import Context, Evidence, Fix, Replace, Rule, Severity, note
from torchpit_rules.dtypes import ranges

rule = Rule("class-index-out-of-range", severity=Severity.ERROR)

_IN_LOSS_KERNEL = (
    "t >= 0 && t < n_classes",
    "cur_target >= 0 && cur_target < n_classes",
    "ClassNLLCriterion.cu",
)


def _last_layer(scores: tensors.Facts) -> tuple[values.Instance | None, str]:
    """With the parameter that sets its number of classes."""
    node = dataflow.producer(scores.node)
    if node.op in ("log_softmax", "softmax"):
        node = dataflow.producer(node.inputs[0])
    name = "out_features" if node.op == "linear" else "out_channels"
    is_layer = node.call is not None and node.op.startswith(("linear", "conv"))
    return node.call.module if node.call and is_layer else None, name


def _shifted(ctx: Context, fault: faults.ClassOutOfRange) -> list[Fix]:
    """Labels count from 1. Every later use of them needs the shift, so it goes where they start."""
    made = fault.bounds.origin.site
    if made.callee not in ("tensor", "as_tensor", "LongTensor", "arange", "randint"):
        return []
    edit, is_doubtful = Replace(made, "{0} - 1", (made,)), _is_old_count_needed(ctx, fault)
    title = "Subtract 1 from the labels" + (", for their other uses too" if is_doubtful else "")
    return [Fix(title, (edit,), is_workaround=is_doubtful)]


def _is_old_count_needed(ctx: Context, fault: faults.ClassOutOfRange) -> bool:
    """Whether more than losses and accuracies read the labels, or other labels stay as they are."""
    trace = ctx.trace
    alike = [other for other in trace.events(faults.ClassOutOfRange) if other.bounds.low == 1]
    made = {other.bounds.origin.site for other in (fault, *alike)}
    labels = [node for node in trace.ops if node.call and node.call.site in made]
    losses = [e for e in trace.events(events.Loss) if e.name in ("cross_entropy", "nll_loss")]
    accuracies = [
        node
        for node in trace.ops
        if node.op in ("eq", "ne") and any(map(_is_predicted_class, node.inputs))
    ]
    takers = {event.site for event in (fault, *alike, *losses)}
    for reader in dataflow.readers_of(trace, labels):
        if reader not in accuracies and (reader.call is None or reader.call.site not in takers):
            return True
    lookups = (node.call for node in trace.ops if node.call and node.op == "index")
    indices = (index for call in lookups for index in [*tensors.operands_of(call)][1:])
    if any(dataflow.producer(index.node) in labels for index in indices):
        return True
    compared = [*accuracies, *(loss.target.node for loss in losses)]
    return any(set(labels).isdisjoint(dataflow.lineage(node)) for node in compared)


def _is_predicted_class(node: Node) -> bool:
    return dataflow.producer(node).op in ("argmax", "max", "topk")


@rule.on(faults.ClassOutOfRange)
def in_source(fault: faults.ClassOutOfRange, ctx: Context) -> None:
    low, high, _, origin = fault.bounds
    message = (
        f"the labels run from {ranges.show_range(low, high)}"
        f", but {wording.show_call(fault.call)} gets scores for the classes "
        f"{ranges.show_range(0, fault.classes - 1)}"
    )
    fails = note(fault.site, f"it fails here on the label {wording.show_size(fault.value)}")
    layer, name = _last_layer(fault.prediction)
    width = sizes.layer_argument(layer, name)
    if low == 1 and sizes.is_equal(high, fault.classes):
        ctx.report(origin.site, message, because=[fails], fixes=_shifted(ctx, fault))
    elif width is not None and low == 0:
        place, fixes = ranges.enlarge(
            ctx, width, name, (fault.classes, high + 1), fault.target, layer
        )
        story = [note(origin.site, "the labels come from here"), fails]
        ctx.report(place, message, because=story, fixes=fixes)
    else:
        ctx.report(origin.site, message, because=[fails])


@rule.on(faults.ClassOutsideOneHot)
def on_one_hot(fault: faults.ClassOutsideOneHot, ctx: Context) -> None:
    low, high, _, origin = fault.bounds
    message = "the labels run from "
    message += f"{ranges.show_range(low, high)}, but `one_hot` takes "
    message += ranges.show_range(0, fault.class_count - 1)
    story = [note(origin.site, "the labels come from here")]
    count = sizes.argument_of(fault.call, "num_classes", 1) if low == 0 else None
    place = fault.site
    fixes: list[Fix] = []
    if count is not None:
        change = fault.class_count, high + 1
        written, fixes = ranges.enlarge(ctx, count, "num_classes", change, fault.tensor)
        if written == count.site and dataflow.other_callers(ctx.trace, fault):
            fixes = []  # their encodings would grow too
        if written != count.site:
            place, story = written, [*story, note(fault.site, "it fails here")]
    ctx.report(place, message, because=story, fixes=fixes)


@rule.on_crash(r"Target -?\d+ is out of bounds", confirms=faults.ClassOutOfRange)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    found = re.search(r"Target\s+(-?\d+)", crash.message)
    label = int(found[1]) if found else 0
    message, story = f"the label {label} is not one of the model's classes", []
    classes = None
    for loss in ctx.at_crash(events.Loss)[:1]:
        shape = sizes.settled(loss.prediction.shape)
        width = ranges.size_argument(*_last_layer(loss.prediction))
        if isinstance(shape, tuple) and len(shape) > 1:
            classes = wording.shown_size(shape[1])
        story = [note(width, "the number of classes is set here")] if width else []
    if isinstance(classes, int):
        message += f", which are 0 to {classes - 1}"
    if label == 255:
        message += ": a mask image stores white as 255"
    elif label < 0:
        message += f": map it to a class, or pass `ignore_index={label}` if it marks padding"
    elif classes in (None, label):
        message += ": labels must count from 0, and the last layer needs an output for each"
    ctx.report(crash.span, message, because=story)


@rule.on_crash(r"Class values must be (smaller|non-negative)", confirms=faults.ClassOutsideOneHot)
def in_one_hot_traceback(crash: Evidence, ctx: Context) -> None:
    problem = "negative" if "negative" in crash.message else "not below `num_classes`"
    ctx.report(
        crash.only_call("one_hot") or crash.span, f"`one_hot` gets a label that is {problem}"
    )


@rule.on_crash(
    ranges.CUDA_FAILURE,
    caused_by=(faults.ClassOutOfRange,),
    fits=lambda _, crash, __: ranges.has_assertion(crash, *_IN_LOSS_KERNEL),
)
def in_kernel(crash: Evidence, ctx: Context) -> None:
    is_in_loss = ranges.has_assertion(crash, *_IN_LOSS_KERNEL)
    if not is_in_loss and not ranges.is_one_hot_assertion(crash):
        return
    message = f"a label given to {'the loss' if is_in_loss else 'a one-hot encoding'} is negative, "
    message += "or not below the number of classes; CUDA can report this some lines later"
    names = ("cross_entropy", "nll_loss") if is_in_loss else ()
    sites = {loss.site for loss in ctx.trace.events(events.Loss) if loss.name in names}
    ctx.report(sites.pop() if len(sites) == 1 else crash.span, message)
