"""Forward passes that serve evaluation rather than training."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.facts.autograd_graph import Graph, Node
from torchpit.facts.events.core import Backward, Step, Unseen, ZeroGrad
from torchpit.facts.events.modules import (
    ModeChange,
    ModeDependentOp,
    ModuleCall,
    NewOptimizer,
    StateLoad,
)
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Unknown
from torchpit.models.kit.classes import OPAQUE_MODULE
from torchpit.models.torch.nn.tree import MAY_DROP_OUT, is_fully_known, is_module, modules_in
from torchpit.query import order, symbols, syntax
from torchpit.query.modules import outputs_of, parameters_in
from torchpit.query.order import earlier, innermost_pass, is_in_pass, later
from torchpit.query.syntax.expressions import called_name
from torchpit.query.trace import Trace, per_trace
from torchpit.query.training import is_in_forward, known_parameters, may_differentiate
from torchpit.source.files import Site

__all__ = [
    "Use", "computed_nodes", "graph_of", "hides_layers", "is_differentiated", "is_sampled",
    "is_training_over", "last_mode_change", "mode_dependent_ops", "own_site",
    "repeats_training_input", "source_of_weights", "use_of",
]  # fmt: skip


class Use(NamedTuple):
    """A model as its user sees it: `model(x)`, or `model.predict(x)` for a part of it."""

    model: Instance
    name: Site | None  # the expression for it at `site`
    site: Site


def use_of(forward: ModuleCall) -> Use:
    """The outermost model whose method, called by the user, leads to this forward pass."""
    found = Use(forward.module, called_name(forward.site), forward.site)
    for call in forward.call.stack():
        name, receiver = call.written[0] if call.written else (None, None)
        if name is None or name != call.site.receiver or call.site == forward.site:
            continue
        if isinstance(receiver, Instance) and found.model in modules_in(receiver):
            if is_module(receiver):
                found = Use(receiver, name if name.is_dotted_name else None, call.site)
    return found


def computed_nodes(graph: Graph, nodes: int) -> int:
    """Without the leaves, which all passes share."""
    return nodes & ~sum(node.bit for node in graph.members(nodes & graph.sources) if node.leaf)


def graph_of(forward: ModuleCall) -> int:
    """The nodes from which its outputs may have been computed."""
    nodes = 0
    for output in outputs_of(forward):
        nodes |= output.node.may
    return nodes


@per_trace
def _parts(trace: Trace, module: Instance) -> set[Instance]:
    return set(modules_in(module))


def _is_related(trace: Trace, first: Instance, second: object) -> bool:
    """Whether one module is, or holds, the other."""
    if not isinstance(second, Instance):
        return False
    return first is second or second in _parts(trace, first) or first in _parts(trace, second)


def mode_dependent_ops(trace: Trace, forward: ModuleCall) -> list[ModeDependentOp]:
    """Those that follow a module's mode, unlike `F.dropout(x)`."""
    return [
        op
        for op in trace.during(ModeDependentOp, forward.began, forward.at.time)
        if (op.call.module is not None and op.call.module.cls.site is None)
        or symbols.attributes(op.site, "training")
    ]


def hides_layers(trace: Trace, forward: ModuleCall) -> bool:
    """Whether a part of the model runs out of sight, where it may have dropout or batch norm."""
    layers = set(modules_in(forward.module))
    # A part with a mode of its own, as a frozen encoder has, does not suffer from the model's.
    for inner in trace.during(ModuleCall, forward.began, forward.at.time):
        if {inner.is_training, forward.is_training} == {True, False}:
            layers -= _parts(trace, inner.module)
    if any(module.cls is OPAQUE_MODULE or MAY_DROP_OUT in module.slots for module in layers):
        return True
    unseen = trace.during(Unseen, forward.began, forward.at.time)
    return bool(unseen) and not is_fully_known(forward.module)


def last_mode_change(trace: Trace, forward: ModuleCall) -> ModeChange | None:
    """The latest `train()` or `eval()` on the module, a part of it or one that holds it."""
    changes = earlier(trace, ModeChange, forward)
    return next((c for c in changes if _is_related(trace, forward.module, c.module)), None)


def source_of_weights(trace: Trace, forward: ModuleCall) -> Step | StateLoad | None:
    """What last trained or loaded the module."""
    weights = parameters_in(use_of(forward).model)
    steps = (s for s in earlier(trace, Step, forward) if weights & known_parameters(trace, s))
    loads = earlier(trace, StateLoad, forward)
    loads = (load for load in loads if _is_related(trace, forward.module, load.owner))
    found: list[Step | StateLoad | None] = [next(steps, None), next(loads, None)]
    return max(filter(None, found), key=lambda event: event.at.time, default=None)


def is_training_over(trace: Trace, forward: ModuleCall, *, in_own_pass: bool = False) -> bool:
    """Whether nothing trains after this call, in the whole run or else in its pass of a loop."""
    own = innermost_pass(forward) if in_own_pass else None
    if own is None and trace.is_cut_short(forward):
        return False
    for kind in (Backward, Step, ZeroGrad):
        for event in later(trace, kind, forward):
            is_other = isinstance(event, Step) and isinstance(event.optimizer, Unknown)
            if is_in_pass(event, own) and not (is_other and event.call.args):
                return False
    optimizers = [new.optimizer for new in trace.events(NewOptimizer)]
    return not any(
        is_in_pass(unseen, own)
        and not is_in_forward(unseen)
        and (
            may_differentiate(unseen)
            or any(order.has_escaped(trace, one, unseen) for one in optimizers)
            or any(one in unseen.reached for one in optimizers)
        )
        for unseen in later(trace, Unseen, forward)
    )


@per_trace
def is_differentiated(trace: Trace, forward: ModuleCall) -> bool:
    """Whether a backward pass may run through some part of this call."""
    nodes = graph_of(forward)
    return any(
        computed_nodes(backward.graph, backward.may_run & nodes)
        for backward in later(trace, Backward, forward)
    )


def own_site(forward: ModuleCall, others: list[ModuleCall]) -> Site | None:
    """The innermost call outside the model that leads to this use, and to none of the others."""
    shared = {site for other in others for site in other.stack}
    stack = forward.stack
    outside = stack[stack.index(use_of(forward).site) :]
    return next((site for site in outside if site not in shared), None)


def is_sampled(trace: Trace, forward: ModuleCall) -> bool:
    """Whether a loop gives the same weights the same input again, as Monte Carlo dropout does."""
    if forward.call.has_unknown_args:
        return False
    for other in trace.with_same_run(ModuleCall, forward):
        if other is not forward and other.site == forward.site and other.module is forward.module:
            first, last = sorted([forward, other], key=lambda event: event.at.time)
            is_same = _sources(first) == _sources(last) and order.pass_left_between(first, last)
            if is_same and not trace.between(Backward, first, last):
                return not _is_loop_variable(forward)
    return False


def repeats_training_input(trace: Trace, forward: ModuleCall) -> bool:
    """Whether this pass of a loop has just trained on the same input, so this only logs it."""
    return bool(forward.at.passes and forward.inputs) and any(
        other.module is forward.module
        and other.at.passes == forward.at.passes
        and _sources(other) == _sources(forward)
        and is_differentiated(trace, other)
        for other in order.earlier(trace, ModuleCall, forward)
    )


def _sources(forward: ModuleCall) -> list[object]:
    """The inputs, looking through `.to(device)`."""
    nodes = [v.facts.node if isinstance(v, Tensor) else v for v in forward.inputs]
    return [n.inputs[0] if isinstance(n, Node) and n.op == "to" else n for n in nodes]


def _is_loop_variable(forward: ModuleCall) -> bool:
    """Whether the loop assigns the input, although one element stands for all in the analysis."""
    loops = [s for s in syntax.statements_around(forward.site) if syntax.is_loop(s)]
    return any(
        syntax.is_changed_in(loop, site) for loop in loops[:1] for site, _ in forward.call.written
    )
