"""The assist that checks gradients for NaN and infinity before an optimizer uses them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchpit.assists.scene import Scene, chain_of
from torchpit.assists.writing import Assist, Writer, free_name, indented, stands_alone
from torchpit.edits.descriptions import Edit
from torchpit.facts.events.core import Backward, Event, Step
from torchpit.facts.events.gradients import GradientAccess
from torchpit.facts.events.modules import Clip, ModuleCall, ScalerCall
from torchpit.facts.heap import ABSENT
from torchpit.facts.objects import Instance
from torchpit.facts.values import FALSE, Unknown
from torchpit.models.torch.nn.tree import is_module, tensors_in
from torchpit.query.order import earlier
from torchpit.query.syntax import ancestors, argument_of, block_of, function_of, statement_of
from torchpit.query.trace import Trace
from torchpit.query.training import known_parameters
from torchpit.query.variables import held_at, names_bound, names_read
from torchpit.source.files import Site
from torchpit.source.positions import Position

_TEST = re.compile(r"isnan|isfinite|error_if_nonfinite\s*=\s*True")
_SCOPES = (ast.For, ast.While, ast.FunctionDef)


class _Update(NamedTuple):
    """One call of `step` in the file, with each time that it ran."""

    call: Site
    optimizer: Site
    runs: list[tuple[Trace, Step]]


def gradient_checks_at(scene: Scene, statement: Site, _: Position) -> Iterator[Assist]:
    """On a line with a step, for that step; elsewhere in a loop, for each of the loop's."""
    scope = _scope_of(statement)
    updates = [u for u in _updates(scene) if (scope or statement).includes_line(u.call.line)]
    if scope is None or isinstance(scope.node, ast.FunctionDef):
        updates = [update for update in updates if _scope_of(update.call) == scope]
    updates = [update for update in updates if statement_of(update.call) == statement] or updates
    places = [(update, _place_for(update)) for update in updates if not _is_checked(scene, update)]
    if places := [(update, place) for update, place in places if stands_alone(place)]:
        yield Assist(
            "Check gradients for NaN",
            lambda: [edit for update, place in places for edit in _edits(scene, update, place)],
        )


def _scope_of(site: Site) -> Site | None:
    return next((s for s in (site, *ancestors(site)) if isinstance(s.node, _SCOPES)), None)


def _updates(scene: Scene) -> list[_Update]:
    runs: dict[Site, list[tuple[Trace, Step]]] = {}
    for trace in scene.traces:
        for step in trace.events(Step):
            if step.site.file is scene.file and step.site.callee == "step":
                runs.setdefault(step.site, []).append((trace, step))
    updates = []
    for call, own in runs.items():
        own = [(trace, step) for trace, step in own if step.at.entry.function is None] or own
        if (optimizer := _optimizer_in(scene, call, own[0][1])) and chain_of(optimizer):
            updates.append(_Update(call, optimizer, own))
    return updates


def _optimizer_in(scene: Scene, call: Site, step: Step) -> Site | None:
    """None with a closure, as the gradients are then computed inside the step."""
    assert isinstance(call.node, ast.Call)
    has_arguments = bool(call.node.args or call.node.keywords)
    optimizer = argument_of(call, "optimizer", 0) if has_arguments else call.receiver
    if isinstance(step.optimizer, Unknown):  # schedulers and environments have a `step` too
        uses = (f"{optimizer.text}.{name}" for name in ("zero_grad", "param_groups") if optimizer)
        return optimizer if any(use in scene.file.text for use in uses) else None
    is_scaled = any(scaling.site == call for scaling in scene.events(ScalerCall))
    return optimizer if is_scaled or not has_arguments else None


def _site_beside(event: Event, call: Site) -> Site | None:
    """Where the function of `call` causes the event."""
    function = function_of(call)
    return next(
        (s for s in event.stack if s.file is call.file and function_of(s) == function), None
    )


def _place_for(update: _Update) -> Site:
    """Before the step, and before clipping, which hides infinities and spreads NaN to all."""
    trace, step = update.runs[-1]
    place, own = statement_of(update.call), known_parameters(trace, step)
    backward = next(earlier(trace, Backward, step), None)
    filled = _site_beside(backward, update.call) if backward else None
    if backward is None or filled is None:
        return place
    around = [s for s in (place, *ancestors(place)) if isinstance(s.node, ast.stmt)]
    for clip in trace.between(Clip, backward, step):
        site = _site_beside(clip, update.call)
        if site is None or (own and clip.parameters and own.isdisjoint(clip.parameters)):
            continue
        for outer in around:
            block = block_of(outer)
            since = [s for s in block[: block.index(outer)] if s.span.end.line >= site.line]
            if since and since[0].includes_line(site.line) and since[0].line > filled.line:
                changed = {name for statement in (*since, outer) for name in names_bound(statement)}
                if changed.isdisjoint(names_read(update.optimizer)) and stands_alone(since[0]):
                    return since[0]
    return place


def _is_checked(scene: Scene, update: _Update) -> bool:
    """Whether the code before the step tests gradients, other than those of another optimizer."""
    own = {one for trace, step in update.runs for one in known_parameters(trace, step)}
    for test in _tests_before(scene, update.call):
        paths = [site for site in _paths_in(test) if site.text == update.optimizer.text]
        held = [set(tensors_in(one)) for site in _paths_in(test) for one in scene.layers_at(site)]
        is_about_another = "param_groups" in test.text or (own and any(held))
        if paths or not is_about_another or any(own & parameters for parameters in held):
            return True
    return False


def _tests_before(scene: Scene, call: Site) -> Iterator[Site]:
    """The statements that test gradients, themselves or through a function."""
    accesses = list(scene.events(GradientAccess))
    functions = {site: function_of(site) for site in {access.site for access in accesses}}
    testing = {
        f for f in functions.values() if f and f != function_of(call) and _TEST.search(f.text)
    }
    helpers = {_site_beside(one, call) for one in accesses if functions[one.site] in testing}
    for outer in (statement_of(call), *ancestors(statement_of(call))):
        if isinstance(outer.node, ast.FunctionDef):
            return
        tested = [Site(call.file, outer.node.test)] if isinstance(outer.node, ast.If) else []
        for site in [*tested, *(s for s in block_of(outer) if s.line < outer.line)]:
            is_step = ".step(" in site.text or isinstance(site.node, ast.FunctionDef | ast.ClassDef)
            is_test = _TEST.search(site.text) and re.search(r"\.grad\b|grad_norm", site.text)
            if not is_step and (is_test or any(site.includes_line(h.line) for h in helpers if h)):
                yield site


def _paths_in(site: Site) -> Iterator[Site]:
    for node in ast.walk(site.node):
        if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)):
            yield Site(site.file, node)


def _model_for(update: _Update, place: Site) -> str | None:
    """The name last used before `place` for a module whose parameters are the optimizer's."""
    function = function_of(place)
    sites = [
        site
        for site in update.runs[0][0].run.observations.by_site
        if site.file is place.file and site.line < place.line and site.is_dotted_name
        if function_of(site) == function
    ]
    latest = {site.text: site for site in sorted(sites, key=lambda site: site.span)}
    for site in sorted(latest.values(), key=lambda site: site.span, reverse=True):
        if all(_is_trained_by(site, trace, step) for trace, step in update.runs):
            return site.text
    return None


def _is_trained_by(name: Site, trace: Trace, step: Step) -> bool:
    observations = held_at(trace, name)
    seen = [o.seen for o in observations if o.entry is step.at.entry and o.time <= step.at.time]
    if not seen or not isinstance(seen[-1], Instance) or not is_module(seen[-1]):
        return False
    own, trained = set(tensors_in(seen[-1])), known_parameters(trace, step)
    is_rest_frozen = all(tensor.facts.requires_grad is False for tensor in own - trained)
    return bool(trained) and trained <= own and is_rest_frozen


def _may_be_scaled(scene: Scene, update: _Update) -> bool:
    """Unless a plain `loss.backward()` is all that is seen, something may scale the loss."""
    optimizers = {step.optimizer for _, step in update.runs}
    if update.optimizer != update.call.receiver:
        return True
    if any(call.argument in optimizers for call in scene.events(ScalerCall)):
        return True
    latest = [next(earlier(trace, Backward, step), None) for trace, step in update.runs]
    sites = [backward.site for backward in latest if backward is not None]
    return not sites or any(getattr(s.node, "args", None) or "scale" in s.text for s in sites)


def _may_be_sparse(scene: Scene) -> bool:
    layers = {call.module for call in scene.events(ModuleCall)}
    return any(layer.get("sparse") not in (ABSENT, FALSE) for layer in layers if not layer.cls.site)


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    names = (
        getattr(node, field, None) for node in nodes for field in ("id", "arg", "name", "asname")
    )
    return {name for name in names if isinstance(name, str)}


def _edits(scene: Scene, update: _Update, place: Site) -> list[Edit]:
    writer, function = Writer(place), function_of(place)
    taken = _names_in(ast.walk(function.node if function else scene.file.tree))
    parameter = free_name(["parameter", "param", "weight"], taken)
    if model := _model_for(update, place):
        name = free_name(["name", "parameter_name", "param_name"], taken)
        headers = [f"for {name}, {parameter} in {model}.named_parameters():"]
        message = f"The gradient of {{{name}}} is NaN or infinite"
    else:
        group = free_name(["group", "parameter_group"], taken)
        headers = [
            f"for {group} in {update.optimizer.text}.param_groups:",
            f"for {parameter} in {group}[{writer.quoted('params')}]:",
        ]
        message = f"A gradient of shape {{list({parameter}.shape)}} is NaN or infinite"
    elements = f"{parameter}.grad{'.to_dense()' if _may_be_sparse(scene) else ''}"
    headers.append(f"if {parameter}.grad is not None and not {elements}.isfinite().all():")
    lines = [f"raise FloatingPointError(f{writer.quoted(message)})"]
    if _may_be_scaled(scene, update):
        lines = [
            "# A scaled loss overflows now and then, and the scaler then skips the step.",
            f"print(f{writer.quoted(message)})",
            "break",
        ]
    for header in reversed(headers):
        lines = [header, *indented(lines)]
    writer.insert(place, lines)
    return writer.edits
