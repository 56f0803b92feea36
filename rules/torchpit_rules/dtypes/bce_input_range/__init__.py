from __future__ import annotations

from torchpit.query import Node, Site, dataflow, events, syntax, values, wording
from torchpit.rulekit import (
    AppendMethodCall,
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
from torchpit_rules.dtypes import ranges

rule = Rule("bce-input-range", severity=Severity.WARNING)

_LAYERS = ("linear", "conv", "batch_norm", "layer_norm", "embedding")
_MIXING = ("add", "sum", "mean", "cat", "interpolate", "dropout")
_WRONG_ACTIVATIONS = ("tanh", "log_softmax", "logsigmoid")
_IN_INPUT = ("elements of input", "input value should", "input_val >= zero", "input >= 0. && ")
_IN_TARGET = ("elements of target", "target_val >= zero")
_WITH_LOGITS = {
    "BCELoss": "torch.nn.BCEWithLogitsLoss",
    "binary_cross_entropy": "torch.nn.functional.binary_cross_entropy_with_logits",
}


def _is_raw(node: Node, depth: int = 8) -> bool:
    """Whether these are a layer's scores, perhaps pooled, added up or multiplied together."""
    node = dataflow.producer(node)
    if node.op.startswith(_LAYERS):
        # Fixed weights can be an average, which keeps probabilities in range.
        return node.call is not None and node.call.module is not None
    is_product = node.op in ("mul", "matmul", "bmm") and len(node.inputs) == 2
    is_mixture = node.op in _MIXING or "pool" in node.op or is_product
    inputs = node.inputs if is_mixture and depth else ()
    return bool(inputs) and all(_is_raw(parent, depth - 1) for parent in inputs)


def _is_unbounded(loss: events.Loss) -> bool:
    node, storage = dataflow.producer(loss.prediction.node), loss.prediction.storage
    is_written = storage.is_exposed or (not node.requires_grad and storage.writes)
    return not is_written and (_is_raw(node) or node.op in _WRONG_ACTIVATIONS)


@rule.on(events.Loss)
def in_source(loss: events.Loss, ctx: Context) -> None:
    if loss.name != "binary_cross_entropy" or not _is_unbounded(loss):
        return
    node, criterion = dataflow.producer(loss.prediction.node), loss.call.module
    made = criterion.made_by.site if criterion and criterion.made_by else loss.site
    source = wording.show_call(node.call) if node.call else "the model"
    message = f"`{made.callee}` raises on values outside 0 to 1, and gets the output of {source} "
    message += "with no sigmoid"
    story = [note(node.call.site, "the scores come from here")] if node.call else []
    place, fixes = (loss.site, []) if node.op in _WRONG_ACTIVATIONS else _remedy(ctx, loss, made)
    story += [note(loss.site, "it fails here")] if place != loss.site else []
    ctx.report(place, message, because=story, fixes=fixes)


def _remedy(ctx: Context, loss: events.Loss, made: Site) -> tuple[Site, list[Fix]]:
    trace, criterion = ctx.trace, loss.call.module
    node, losses = dataflow.producer(loss.prediction.node), trace.events(events.Loss)
    results = dataflow.results_of(trace, node.call, node.op) if node.call else []
    if any(map(_takes_probabilities, dataflow.readers_of(trace, results))):
        return loss.site, _sigmoid_for_all(ctx, results)
    here = [other for other in losses if other.site == loss.site]
    if not all(map(_is_unbounded, here)):
        return loss.site, []  # another caller passes probabilities
    uses = [other for other in losses if criterion and other.call.module is criterion]
    if made.callee in _WITH_LOGITS and all(map(_is_unbounded, uses)):
        name = spelling_of(_WITH_LOGITS[made.callee], made)
        arguments = made.text[made.text.index("(") :]
        edits: tuple[Edit, ...] = (Replace(made, name.code + arguments), *name.imports)
        return made, [Fix(f"Use `{name.code}`", edits)]
    scores = syntax.argument_of(loss.site, "input", 0)
    return loss.site, [_with_sigmoid([scores])] if scores else []


def _takes_probabilities(reader: Node) -> bool:
    """As `round()` does, or a threshold such as 0.5."""
    given = reader.call.args if reader.call and reader.op in ("gt", "ge", "lt", "le") else ()
    limits = (one.value for one in given if isinstance(one, values.Const))
    return reader.op == "round" or any(isinstance(n, float) and 0 < n < 1 for n in limits)


def _sigmoid_for_all(ctx: Context, results: list[Node]) -> list[Fix]:
    """Where the scores are made, unless some reader applies a sigmoid of its own."""
    for reader in dataflow.readers_of(ctx.trace, results):
        is_loss = reader.op == "binary_cross_entropy"
        if not is_loss and reader.op not in ("item", "read") and not _takes_probabilities(reader):
            return []
    sites = {result.call.site: None for result in results if result.call}
    return [_with_sigmoid(list(sites))] if sites else []


def _with_sigmoid(sites: list[Site]) -> Fix:
    return Fix("Add `.sigmoid()`", tuple(AppendMethodCall(site, "sigmoid") for site in sites))


def _is_about_input(_: events.Loss, crash: Evidence, __: Context) -> bool:
    return ranges.has_assertion(crash, *_IN_INPUT) and not ranges.has_assertion(crash, *_IN_TARGET)


def _explain(crash: Evidence, ctx: Context, losses: list[events.Loss]) -> None:
    losses = [loss for loss in losses if loss.name == "binary_cross_entropy"]
    if ranges.has_assertion(crash, *_IN_TARGET):
        ctx.report(
            crash.span, "a target lies outside 0 to 1: scale masks from 255, and map -1 to 0"
        )
    elif losses and all(dataflow.producer(e.prediction.node).op == "sigmoid" for e in losses):
        message = "the predictions come from a sigmoid, so they hold NaN: check the data and the "
        ctx.report(crash.span, message + "learning rate")
    else:
        message = "binary cross-entropy gets a prediction outside 0 to 1, or NaN: logits need "
        ctx.report(crash.span, message + "`BCEWithLogitsLoss`")


@rule.on_crash(
    r"all elements of (input|target) should be between 0 and 1|input value should be betw",
    confirms=events.Loss,
    fits=_is_about_input,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    _explain(crash, ctx, ctx.at_crash(events.Loss))


@rule.on_crash(ranges.CUDA_FAILURE, caused_by=(events.Loss,), fits=_is_about_input)
def in_kernel(crash: Evidence, ctx: Context) -> None:
    if ranges.has_assertion(crash, *_IN_INPUT, *_IN_TARGET):
        _explain(crash, ctx, ctx.trace.events(events.Loss))
