"""`for`, `while` and comprehensions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from torchpit.engine.observations import note
from torchpit.engine.widening import Widening
from torchpit.engine.world import PathEnds, Region
from torchpit.facts.conditions import HAS_CUDA, HAS_MPS, Test, Truth
from torchpit.facts.heap import Value
from torchpit.facts.sequences import List
from torchpit.facts.values import NONE, Dict
from torchpit.interpreter.frames import Frame, Target
from torchpit.interpreter.iteration import run_pass
from torchpit.interpreter.names import assign
from torchpit.interpreter.operators import set_item
from torchpit.models.python.lists import append, as_set

_MOST_EXACT_PASSES = 24


def test(frame: Frame, node: ast.expr) -> Truth:
    truth = frame.machine.truth(frame.evaluate(node), frame.call_at(node))
    if frame.world.picks.takes_defaults and isinstance(truth, Test) and truth.rests_on_defaults:
        return bool(truth.usually)
    if isinstance(truth, Test) and not frame.is_program:
        site = frame.site(node)
        if truth.condition not in (HAS_CUDA.condition, HAS_MPS.condition):  # which all runs share
            truth.condition.written = truth.condition.written or (site, truth.outcome)
            if journal := frame.world.import_journal:
                journal.first_tests.setdefault(truth.condition, (site, truth.outcome))
        note(frame.world, frame.world.observations.tests, site, truth.condition)
    return frame.world.decide(truth)


def _run_body(frame: Frame, body: Sequence[ast.stmt], on_break: Target) -> None:
    def run(region: Region) -> Value:
        before = frame.on_break, frame.on_continue
        frame.on_break, frame.on_continue = on_break, frame.target(region)
        try:
            return frame.execute(body)
        finally:
            frame.on_break, frame.on_continue = before

    frame.world.region(run)


def _claim_pass(frame: Frame, loop: ast.stmt) -> None:
    current = frame.world.passes[-1]
    current.loop, current.part = frame.site(loop), loop.lineno if frame.is_program else 0


def run_for(frame: Frame, node: ast.For | ast.AsyncFor) -> None:
    iterable = frame.evaluate(node.iter)

    def loop(region: Region) -> Value:
        on_break, depth = frame.target(region), len(frame.world.passes)

        def body(element: Value) -> None:
            # A generator's loop, such as a progress logger's, serves many. This one is told apart.
            if len(frame.world.passes) > depth:
                _claim_pass(frame, node)
            assign(frame, node.target, element)
            _run_body(frame, node.body, on_break)

        frame.machine.for_each(iterable, body, frame.call_at(node))
        return frame.execute(node.orelse)

    frame.world.region(loop)


def run_while(frame: Frame, node: ast.While) -> None:
    """A test that cannot be decided is taken to hold for a first and a later pass."""
    world, budget = frame.world, frame.machine.budget

    def loop(region: Region) -> Value:
        on_break, start, training_events = frame.target(region), budget.spent, world.training_events
        is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
        pending = world.pending_exits

        def body(_: Value) -> None:
            _claim_pass(frame, node)
            _run_body(frame, node.body, on_break)

        for index in range(_MOST_EXACT_PASSES):
            outcome = test(frame, node.test)
            if outcome is False:
                return frame.execute(node.orelse)
            mark = world.heap.mark()
            run_pass(world, frame.site(node), index, None, body)
            is_cheap = budget.spent - start < budget.effort.unrolling
            is_exact = outcome is True and world.pending_exits == pending and not is_endless
            if not (is_exact and is_cheap and world.training_events == training_events):
                break
        if test(frame, node.test) is not False:
            widening = Widening(world, mark)
            for later in (index + 1, index + 2):
                run_pass(world, frame.site(node), later, None, body)
                if not widening.leaves_eval_mode():
                    break
            widening.finish(None)
        if is_endless and world.pending_exits > pending:
            raise PathEnds
        return frame.execute(node.orelse)

    world.region(loop)


def _comprehend(
    frame: Frame, clauses: Sequence[ast.comprehension], add: Callable[[], None]
) -> None:
    if not clauses:
        add()
        return
    clause = clauses[0]

    def body(element: Value) -> None:
        assign(frame, clause.target, element)
        _if_all(frame, clause.ifs, lambda: _comprehend(frame, clauses[1:], add))

    frame.machine.for_each(frame.evaluate(clause.iter), body, frame.call_at(clause.iter))


def _if_all(frame: Frame, tests: Sequence[ast.expr], run: Callable[[], None]) -> Value:
    if tests:
        truth = test(frame, tests[0])
        return frame.world.branch(truth, lambda: _if_all(frame, tests[1:], run), lambda: NONE)
    run()
    return NONE


def list_comprehension(frame: Frame, node: ast.ListComp | ast.GeneratorExp | ast.SetComp) -> Value:
    inner, result = frame.nested(), List()
    _comprehend(
        inner, node.generators, lambda: append(frame.world, result, inner.evaluate(node.elt))
    )
    return as_set(result.items) if isinstance(node, ast.SetComp) else result


def dict_comprehension(frame: Frame, node: ast.DictComp) -> Value:
    inner, result = frame.nested(), Dict()

    def add() -> None:
        set_item(result, inner.evaluate(node.key), inner.evaluate(node.value), inner.call_at(node))

    _comprehend(inner, node.generators, add)
    result.is_computed = result.is_open
    return result
