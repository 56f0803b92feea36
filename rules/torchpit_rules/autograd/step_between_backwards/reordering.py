"""Puts every backward pass before the first step, and keeps each network's gradients its own."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.query import Site, events, graphs, order, syntax, tensors, values, variables
from torchpit.rulekit import Context, Edit, Fix, MoveStatement, SetKeyword


class _Turn(NamedTuple):
    """Backward passes, and the steps that use their gradients."""

    passes: list[events.Backward]
    steps: list[events.Step]

    @property
    def weights(self) -> set[tensors.Tensor]:
        return {weight for step in self.steps for weight in step.parameters or ()}


def step_last(ctx: Context, backward: events.Backward, found: list[graphs.Update]) -> Fix | None:
    turns = _turns_around(ctx, backward)
    stale = {
        later: updates
        for turn in turns
        for later in turn.passes
        if (updates := found if later is backward else graphs.updates_in(ctx.trace, later))
    }
    changes = {update.change for updates in stale.values() for update in updates}
    early = [step for turn in turns for step in turn.steps if step in changes]
    if not early or len(early) < len(changes):
        return None
    last = list(stale)[-1]
    following = [one for turn in turns for one in turn.passes if one.at.time > last.at.time]
    if any(_would_outdate(step, last, one) for step in early for one in following):
        return None
    turns = [t for t in turns if set(t.steps) & changes or set(t.passes) & set(stale)]
    moves = _moves(ctx, early, last)
    if moves and not turns[0].passes and not turns[-1].steps:
        return Fix("Move the step after the backward pass", tuple(moves))
    limits = _limits(ctx, turns)
    if not moves or limits is None:
        return None
    title = "Step after the last `backward()`, and keep the losses apart with `inputs=`"
    return Fix(title, (*limits, *moves))


def _would_outdate(step: events.Step, last: events.Backward, later: events.Backward) -> bool:
    """Whether the step, once it follows `last`, spoils a forward pass that it came before."""
    passed = (1 << last.at.nodes_before) - (1 << step.at.nodes_before)
    used = {p.leaf for node in later.graph.members(later.may_run & passed) for p in node.inputs}
    return not used.isdisjoint(step.parameters or ())


def _turns_around(ctx: Context, backward: events.Backward) -> list[_Turn]:
    turns = [_Turn([], [])]
    for event in ctx.trace.with_same_run(events.Event, backward):
        if isinstance(event, events.Backward | events.Step):
            if order.pass_left_between(*sorted([event, backward], key=lambda e: e.at.time)):
                continue
            if isinstance(event, events.Step):
                turns[-1].steps.append(event)
            elif event.fills_grads:
                turns += [_Turn([], [])] if turns[-1].steps else []
                turns[-1].passes.append(event)
    return turns


def _limits(ctx: Context, turns: list[_Turn]) -> list[Edit] | None:
    """`inputs=` for each pass that reaches the weights of another turn."""
    every = [weight for turn in turns for weight in turn.weights]
    sites = [one.site for turn in turns for one in turn.passes]
    if len(set(every)) < len(every) or len(set(sites)) < len(sites):
        return None
    edits: list[Edit] = []
    for turn in turns:
        if not turn.steps or any(step.parameters is None for step in turn.steps):
            return None
        for one in turn.passes:
            reached = {node.leaf for node in one.graph.members(one.may_run)}
            if one.inputs is None and reached.intersection(every) - turn.weights:
                lists = [_weights_of(ctx, step, one.site) for step in turn.steps]
                if None in lists or one.call.has_unknown_args or one.site.callee != "backward":
                    return None
                edits.append(SetKeyword(one.site, "inputs", " + ".join(filter(None, lists))))
    return edits


def _weights_of(ctx: Context, step: events.Step, at: Site) -> str | None:
    """Code for a list of the step's parameters. `inputs=` refuses a frozen one."""
    optimizer = step.optimizer
    is_plain = all(
        w.facts.node.op != "requires_grad_" for w in step.parameters or () if w.is_parameter
    )
    test = "" if is_plain else " if p.requires_grad"
    made = optimizer.made_by if isinstance(optimizer, values.Instance) else None
    given = made and syntax.argument_of(made.site, "params", 0)
    if given and given.callee == "parameters" and given.receiver:
        held = {o.seen for o in variables.held_at(ctx.trace, given.receiver)}
        owner = held.pop() if len(held) == 1 else None
        if isinstance(owner, values.Instance) and (path := variables.path_to(ctx.trace, owner, at)):
            return (
                f"[p for p in {path}.parameters(){test}]" if test else f"list({path}.parameters())"
            )
    path = variables.path_to(ctx.trace, optimizer, at)
    return path and f'[p for group in {path}.param_groups for p in group["params"]{test}]'


def _moves(ctx: Context, steps: list[events.Step], last: events.Backward) -> list[Edit] | None:
    """The steps go after `last`, with what must follow them."""
    moved: list[events.Event] = []
    for step in steps:
        weights = set(step.parameters or ())
        moved.append(step)
        for event in ctx.trace.between(events.Event, step, last):
            if isinstance(event, events.ScalerCall) and event.method == "update":
                return None
            if isinstance(event, events.Write) and event.op != "step" and event.tensor in weights:
                return None
            if isinstance(event, events.SchedulerStep) and event.optimizer is step.optimizer:
                moved.append(event)
            elif isinstance(event, events.ZeroGrad):
                cleared = set(event.parameters or ())
                if event.parameters is None or (cleared & weights and not cleared <= weights):
                    return None
                moved += [event] if cleared & weights else []
    moves = [_move(ctx, event, last) for event in sorted(moved, key=lambda e: e.at.time)]
    return None if None in moves else list(filter(None, moves))


def _move(ctx: Context, event: events.Event, last: events.Backward) -> Edit | None:
    site, block = event.site, next(order.blocks_around(event.call))
    if not syntax.is_statement(site) or site.file is not last.site.file:
        return None
    own, target = block.index_of(event.call), block.index_of(last.call)
    if own is not None and target is not None:
        passed = block.statements[own + 1 : target + 1]
        if own >= target or any(map(syntax.leaves_block, passed)):
            return None
        return MoveStatement(site, block.statements[target], after=True)
    # Into another method: the two must always run in turn, and the names must mean the same.
    every = ctx.trace.events(events.Event)
    own_runs = [e.at.guard for e in every if type(e) is type(event) and e.site == site]
    other_runs = [e.at.guard for e in ctx.trace.events(events.Backward) if e.site == last.site]
    receiver = event.call.written[0][1] if site.receiver and len(event.call.written) == 1 else None
    path = receiver and variables.path_to(ctx.trace, receiver, last.site)
    is_same = site.receiver is not None and path == site.receiver.text
    if own_runs != other_runs or not is_same or not syntax.is_statement(last.site):
        return None
    return MoveStatement(site, last.site, after=True)
