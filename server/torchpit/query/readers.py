"""Who else reads a value in the runs that were seen. A fix that changes the value must ask."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from torchpit.facts.autograd_graph import Node, Storage
from torchpit.facts.calls import Call
from torchpit.facts.events.core import Backward, Event, Unseen
from torchpit.facts.faults import Fault
from torchpit.facts.tensors import Facts
from torchpit.query import proofs
from torchpit.query.dataflow import facts_at, lineage, producer
from torchpit.query.timeline import Trace
from torchpit.source import def_use
from torchpit.source.bindings import is_returned
from torchpit.source.expressions import callee_of, is_binding
from torchpit.source.files import Site
from torchpit.source.imports import function_called
from torchpit.source.outline import name_of
from torchpit.source.syntax import argument_of, function_of, is_statement, owner_of, statement_of

_COLLECTIVES = "torch.distributed."
_GIVE_NO_GRAPH = ("argmax", "argmin", "argsort", "detach", "item", "numpy", "size", "tolist")
_TAKE_NO_GRAPH = ("builtins.float", "builtins.int", "builtins.len", "builtins.print")
_NUMPY_WRITERS = ("copyto", "fill", "fill_diagonal", "place", "put", "putmask", "shuffle")


def results_of(trace: Trace, call: Call, op: str | None = None) -> list[Node]:
    """What the same op or layer gave, for each caller."""

    def is_same(other: Call) -> bool:
        if call.module is not None and call.module.cls.site is None and call.module.made_by:
            made = other.module.made_by if other.module else None
            return made is not None and made.site == call.module.made_by.site
        return other.site == call.site

    return [n for n in trace.run.ops if n.call and op in (None, n.op) and is_same(n.call)]


def readers_of(trace: Trace, nodes: Iterable[Node]) -> Iterator[Node]:
    """The ops that use the elements, through those that only move them. `print` is a "read"."""
    pending = list(nodes)
    seen = set(pending)
    for node in pending:
        for user in trace.users.get(node, ()):
            if user in seen:
                continue
            seen.add(user)
            is_moved = user.inputs[0] is node and producer(user) is not user
            if is_moved or user.op in ("cat", "stack", "join", "detach", "data"):
                pending.append(user)
            else:
                yield user


def other_callers(trace: Trace, event: Event) -> list[Call]:
    """The runs of the event's expression that work, and are reached through other calls."""
    failing = [fault.call.sites() for fault in trace.events(Fault) if fault.site == event.site]
    failing.append(event.call.sites())
    calls = (node.call for node in trace.run.ops if node.call and node.call.site == event.site)
    return [call for call in calls if call.sites() not in failing]


def graph_leaves_function(value: Site) -> bool:
    """Whether a caller, seen or unseen, could run a backward pass through the expression."""

    def has_no_graph(site: Site) -> bool:
        return (
            isinstance(site.node, ast.Compare | ast.JoinedStr)
            or getattr(site.node, "attr", None) in ("data", "shape")
            or (site.receiver is not None and site.callee in _GIVE_NO_GRAPH)
            or function_called(site) in (*_TAKE_NO_GRAPH, "torch.argmax", "torch.argmin")
        )

    def goes_out(site: Site) -> bool:
        user = def_use.user_of(site)
        if is_returned(site) or isinstance(user.node, ast.Yield | ast.YieldFrom):
            return True
        if isinstance(site.node, ast.Call) and is_statement(site):
            # `backward()`, or code that may keep it. A list of its own is followed further.
            return site.callee not in ("append", "extend") or not _is_local(site.receiver)
        return not all(is_local_target(target) for target in def_use.targets_of(site))

    def is_local_target(target: Site) -> bool:
        if isinstance(target.node, ast.Subscript):
            return _is_local(Site(target.file, target.node.value))
        return isinstance(target.node, ast.Name) and def_use.reads_of(target) is not None

    return any(map(goes_out, def_use.computed_from(value, has_no_graph)))


def _is_local(name: Site | None) -> bool:
    """Whether it names a list or a dict that its own function made."""
    made = def_use.values_of(name) if name else []
    return bool(made) and all(
        isinstance(value.node, ast.List | ast.Dict) and function_of(value) == function_of(name)
        for value in made
        if name
    )


def is_read_by_element(target: Site) -> bool:
    """Whether a variable or attribute may be used other than for `backward()` or as one number."""
    if isinstance(target.node, ast.Attribute):
        attributes = (n for n in ast.walk(target.file.tree) if isinstance(n, ast.Attribute))
        same = (Site(target.file, n) for n in attributes if n.attr == target.node.attr)
        reads = [site for site in same if not is_binding(site)]
    elif not isinstance(target.node, ast.Name) or (found := def_use.reads_of(target)) is None:
        return True
    else:
        reads = found
    return not all(map(_needs_one_number, reads))


def _needs_one_number(value: Site) -> bool:
    user = def_use.user_of(value)
    name = user.callee if user.receiver == value else getattr(user.node, "attr", None)
    if name in ("cpu", "data", "detach"):
        return _needs_one_number(user)
    return name in ("backward", "item")


def is_handed_out(trace: Trace, node: Node) -> bool:
    """Whether it may go to a caller out of sight, or anywhere else that the run cannot follow."""
    outermost = [*node.call.stack()][-1].site if node.call else None
    is_forward = outermost is not None and name_of(outermost) == "forward"
    if is_forward or any(readers_of(trace, [node])):
        return False
    return outermost is None or not is_statement(outermost)


def may_run_unseen(trace: Trace, call: Call) -> bool:
    """Whether a model that makes this call goes to unknown code, or may be an unknown argument."""
    if any(outer.module in trace.run.escapes for outer in call.stack() if outer.module):
        return True
    guessed = (e for e in trace.events(Unseen) if e.at.entry.function is not None)
    callees = (callee for event in guessed if (callee := callee_of(event.site)))
    return any(isinstance(c.node, ast.Name) and def_use.parameters_behind(c) for c in callees)


def feeds_backward(trace: Trace, event: Event) -> bool:
    """Whether a loss may be computed from what the event's expression gives."""
    for call in event.stack:
        computed = list(def_use.computed_from(call))
        if any(site.callee == "backward" for site in computed[1:]):
            return True
        if not any(map(is_returned, computed)):
            break
    for backward in trace.with_same_run(Backward, event):
        reached = [*backward.graph.members(backward.may_run)]
        nodes = {*reached, *(node for root in backward.roots for node in lineage(root))}
        if any(node.call is not None and node.call.site == event.site for node in nodes):
            return True
    return False


def returns_to_torch(value: Site) -> bool:
    """Whether its function passes something that is computed from it to torch."""
    return any(
        site.callee == "backward" or (function_called(site) or "").startswith("torch.")
        for site in def_use.computed_from(value)
        if site != value
    )


def write_through(trace: Trace, value: Site) -> Site | None:
    """A place in its function that writes to the memory which the expression gives."""
    for operand, user in proofs.last_users(trace, value):
        name, node = user.callee or "", user.node
        is_first = operand in (user.receiver, argument_of(user, "", 0))
        is_method = operand == user.receiver
        if (
            isinstance(getattr(node, "ctx", None), ast.Store)
            or (isinstance(node, ast.AugAssign) and node.target is operand.node)
            or operand == argument_of(user, "out")
            or (is_first and (function_called(user) or "").startswith(_COLLECTIVES))
            or (
                (name.endswith("_") or name in _NUMPY_WRITERS)
                and (is_method or (is_first and function_called(user)))
            )
        ):
            return user
    return None


def is_written_for_others(trace: Trace, event: Event, storage: Storage, variable: Site) -> bool:
    """Whether a write through a variable has to show elsewhere, so that a new tensor won't do."""
    function = function_of(variable)
    is_parameter = isinstance(variable.node, ast.Name) and def_use.parameters_behind(variable)
    if function is not None and is_parameter and not _hands_anything_on(function):
        return True
    for binding in def_use.bindings_of(variable) if isinstance(variable.node, ast.Name) else ():
        loop = statement_of(binding)
        items = Site(loop.file, loop.node.iter) if isinstance(loop.node, ast.For) else None
        if items is not None and isinstance(items.node, ast.Name) and not facts_at(trace, items):
            later = (r for b in def_use.bindings_of(items) for r in def_use.reads_of(b) or ())
            if _is_list(items) and any(read.span.start >= loop.span.end for read in later):
                return True
    return _other_holder(trace, storage, event, variable) is not None


def _is_list(name: Site) -> bool:
    kinds = ast.List | ast.Tuple | ast.ListComp
    return any(isinstance(value.node, kinds) for value in def_use.values_of(name))


def _hands_anything_on(function: Site) -> bool:
    """Whether it returns a value, stores one in an attribute or runs a backward pass."""
    return any(
        (isinstance(node, ast.Return | ast.Yield) and node.value is not None)
        or (isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.Attribute) and node.attr == "backward")
        for node in ast.walk(function.node)
    )


def _other_holder(trace: Trace, storage: Storage, event: Event, variable: Site) -> Site | None:
    """Another variable that held this memory before the event, and is read after it."""
    first: dict[tuple[Site | None, str], tuple[int, bool, Site]] = {}
    passed = set(event.stack)
    for site, observations in trace.run.observations.by_site.items():
        if (owner := owner_of(site)) is not None and facts_at(trace, owner):
            continue  # `x.T` is no variable: it counts as a read of `x`
        for entry, time, seen in observations:
            is_same = isinstance(seen, Facts) and seen.storage is storage
            if is_same and entry is event.at.entry and time > event.at.time:
                key = function_of(site), getattr(site.node, "arg", None) or site.text
                # Between two events, times are equal: then the order in the file decides.
                own = time, is_binding(site), site
                if key not in first or _order(own) < _order(first[key]):
                    first[key] = own
    first.pop((function_of(variable), variable.text), None)
    reads = (site for _, is_bound, site in first.values() if not is_bound)
    # The next pass of a loop hands the same tensor in again.
    return next((site for site in reads if def_use.user_of(site) not in passed), None)


def _order(observation: tuple[int, bool, Site]) -> tuple[int, int, bool]:
    time, is_bound, site = observation
    return time, site.line, is_bound
