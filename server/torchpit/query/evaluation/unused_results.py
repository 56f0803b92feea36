"""Results that a script computes and never uses, so that a flaw in them does no harm.

A function with a caller out of sight can tell only of what it keeps to itself. Some uses leave no
op behind, so each question also needs a sign that the waste is meant.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cache

from torchpit.facts.autograd_graph import Node
from torchpit.facts.events.core import Backward, Event, Save, Step
from torchpit.facts.events.modules import ModeDependentOp, ModuleCall, StateLoad
from torchpit.facts.events.timing import Elapsed
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Facts, Tensor
from torchpit.models.torch.nn.tree import is_module
from torchpit.query import variables
from torchpit.query.modules import forward_around, is_outermost, outputs_of, parameters_in
from torchpit.query.order import later
from torchpit.query.syntax import function_of, is_receiver, is_within, returned_values
from torchpit.query.syntax.expressions import is_binding
from torchpit.query.trace import Trace
from torchpit.query.training import known_parameters
from torchpit.source.files import Site

__all__ = ["is_only_timed", "is_unused_in_evaluation", "only_gives_loss"]


def _is_followed_to_its_end(trace: Trace, event: Event) -> bool:
    return event.at.entry.function is None and not trace.is_cut_short(event)


def _last_results(trace: Trace, nodes: Iterable[Node]) -> set[Node]:
    """Of the nodes and all that is computed from them, those that no op takes."""
    found = list(nodes)
    seen = set(found)
    for node in found:
        fresh = set(trace.users.get(node, ())) - seen
        seen |= fresh
        found += fresh
    return seen - trace.users.keys()


def _read_after(trace: Trace, event: Event) -> Iterator[Facts | Instance | None]:
    """What the variables and attributes hold that are read after an event."""
    for site, (entry, time, seen) in variables.observations(trace):
        if entry is event.at.entry and time > event.at.time and not is_binding(site):
            yield seen


def _is_plain_name(site: Site) -> bool:
    return isinstance(site.node, ast.Name) and not is_receiver(site)


def _are_local(trace: Trace, step: Step, weights: set[Tensor]) -> bool:
    """Whether the function at which the run began holds their modules in plain variables alone."""
    holds = cache(lambda module: is_module(module) and bool(parameters_in(module) & weights))
    return all(
        entry is step.at.entry and (function_of(site) != entry.function or _is_plain_name(site))
        for site, (entry, _, seen) in variables.observations(trace)
        if isinstance(seen, Instance) and holds(seen)
    )


def is_only_timed(trace: Trace, step: Step) -> bool:
    """Whether a clock encloses the step, and nothing but more steps takes the weights or losses."""
    weights = known_parameters(trace, step)
    is_timed = any(e.start.at.time < step.at.time for e in later(trace, Elapsed, step))
    if not (is_timed and weights) or trace.is_cut_short(step):
        return False
    if step.has_unseen_caller and not _are_local(trace, step, weights):
        return False
    is_copied = any(any(later(trace, kind, step)) for kind in (Save, StateLoad))
    if is_copied or not weights.isdisjoint(trace.run.escapes):
        return False
    passes = list(trace.with_same_run(Backward, step))
    leaves = {n for b in passes for n in b.graph.members(b.may_run) if n.leaf in weights}
    ends = _last_results(trace, leaves) - {root for one in passes for root in one.roots}
    outputs = {out.node for call in trace.events(ModuleCall) for out in outputs_of(call)}
    # What a `forward` computes and drops, as the indices of `max`, reaches nobody.
    if not leaves or any(
        end in outputs or not (end.call and forward_around(end.call)) for end in ends
    ):
        return False
    last = [step, *(s for s in later(trace, Step, step) if s.optimizer is step.optimizer)][-1]
    return not any(
        isinstance(seen, Instance) and is_module(seen) and parameters_in(seen) & weights
        for seen in _read_after(trace, last)
    )


def only_gives_loss(trace: Trace, node: Node, function: Site) -> bool:
    """Whether a function reduces all that it computes from a tensor to numbers with a graph."""
    for returned in returned_values(function):
        parts = [Site(returned.file, part) for part in _values_in(returned.node)]
        held = [facts for part in parts for facts in variables.tensors_at(trace, part)]
        if returned.callee == "item" or any(facts.shape != () for facts in held):
            return False
    found, seen = [node], {node}
    for one in found:
        users = trace.users.get(one, ())
        if not (one.call and any(is_within(call.site, function) for call in one.call.stack())):
            return False
        if one.shape == () and one.may:
            continue
        if not users:
            return False
        found += set(users) - seen
        seen.update(users)
    return True


def _values_in(node: ast.AST) -> list[ast.expr]:
    """The parts of a tuple or a dict, or else the expression."""
    return node.values if isinstance(node, ast.Dict) else getattr(node, "elts", [node])


def is_unused_in_evaluation(trace: Trace, op: ModeDependentOp) -> bool:
    """Whether the script evaluates the model, and takes only outputs that the op does not reach."""
    runs = [
        (forward, own.result.node)
        for forward in trace.events(ModuleCall)
        if forward.is_training is False and is_outermost(forward)
        for own in trace.during(ModeDependentOp, forward.began, forward.at.time)
        if own.site == op.site
    ]
    return bool(runs) and all(_uses_only_other_outputs(trace, *run) for run in runs)


def _uses_only_other_outputs(trace: Trace, forward: ModuleCall, node: Node) -> bool:
    outputs, ends = outputs_of(forward), _last_results(trace, [node])
    unseen = {output.node for output in outputs if not output.storage.is_exposed}
    if not (ends <= unseen and _is_followed_to_its_end(trace, forward)):
        return False
    read = {seen.node for seen in _read_after(trace, forward) if isinstance(seen, Facts)}
    return ends.isdisjoint(read) and any(output.node in trace.users for output in outputs)
