"""A trace holds no code, no syntax but its sites, and nothing of the engine."""

import ast
import gc
import weakref
from pathlib import Path

import pytest

from tests.support.analysis import MAIN, program, snapshot_of, trace_of
from tests.support.storage import NotPlainData, loaded, stored
from torchpit.check.outcomes import outcome_of
from torchpit.check.tracing import TraceCache, Tracer
from torchpit.engine.closures import Closures
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import World
from torchpit.facts.events.core import Write
from torchpit.facts.values import Const
from torchpit.interpreter.machine import Interpreter
from torchpit.project.settings import Settings
from torchpit.query.trace import Trace
from torchpit.rulekit.catalogue import all_rules

TORCH, _, LIBRARIES = Settings().torch_for(MAIN.parent)
BAD = [path for entry in all_rules() for path in sorted(entry.folder.glob("examples/bad*.py"))]
PROGRAMS = sorted((Path(__file__).parent.parent / "inference" / "programs").rglob("*.py"))
# The values that have code: a deferred import, a partial, a generator and a batch out of sight.
WITH_CODE = program("""
    from functools import partial
    from helper import batches

    make = partial(nn.Linear, 10)
    rows = (row for row in batches())
    for row, _ in rows:
        make(2)(torch.ones(len(row), 13))
""")
HELPER = """
from torch import load, nn
from torch.utils.data import DataLoader

def batches():
    yield from DataLoader(load("data.pt"))
"""


def findings(snapshot, trace):
    """What the rules make of this very trace, with each fix as its changes to the text."""
    cache = TraceCache()
    cache.put(snapshot, trace)
    outcome = outcome_of(
        trace.run.file, Tracer(snapshot, cache=cache), all_rules(), TORCH, LIBRARIES
    )
    assert cache.get(snapshot, MAIN) is trace
    assert outcome.failures == []
    return [
        vars(finding) | {"fixes": [vars(fix) | {"edits": fix.resolve()} for fix in finding.fixes]}
        for finding in outcome.findings
    ]


def findings_both_ways(source, **modules):
    snapshot, fresh = snapshot_of(source, **modules), snapshot_of(source, **modules)
    tracer = Tracer(snapshot)
    trace = tracer.trace(snapshot.read(MAIN))
    assert tracer.failures == []
    copy = Trace(loaded(stored(trace.run), fresh))
    return findings(snapshot, trace), findings(fresh, copy)


@pytest.fixture(autouse=True)
def records_are_complete(monkeypatch):
    def assign(call, name, value):
        assert getattr(call, "_record", None) is None, f"`{name}` is set too late for the record"
        object.__setattr__(call, name, value)

    monkeypatch.setattr(LiveCall, "__setattr__", assign)


@pytest.mark.parametrize("path", BAD + PROGRAMS, ids=lambda path: "/".join(path.parts[-3:]))
def test_a_stored_trace_gives_the_same_findings_and_fixes(path):
    live, again = findings_both_ways(path.read_text(encoding="utf-8"))
    assert again == live
    assert live or path in PROGRAMS or not has_source_handlers(path)


def has_source_handlers(example):
    if "# only its traceback shows" in example.read_text(encoding="utf-8"):
        return False
    return any(entry.rule.handlers for entry in all_rules() if entry.folder in example.parents)


def test_values_that_have_code_are_stored_across_files():
    live, again = findings_both_ways(WITH_CODE, helper=HELPER)
    assert "matmul-shape-mismatch" in [finding["rule"] for finding in again]
    assert again == live


def test_the_record_of_an_augmented_assignment_has_both_sides():
    trace = trace_of(program("weight = nn.Parameter(torch.ones(2))\nweight.data += 1\n"))
    (write,) = trace.events(Write)
    assert [site.text for site, _ in write.call.written] == ["weight.data", "1"]


@pytest.mark.parametrize("intruder", [lambda: None, len, ast.Pass(), World(print, Closures(print))])
def test_storing_refuses_what_is_not_plain_data(intruder):
    run = trace_of(WITH_CODE, helper=HELPER).run
    run.events[-1].call.kwargs["deep inside"] = Const(intruder)
    with pytest.raises(NotPlainData, match=type(intruder).__name__):
        stored(run)


def test_the_interpreter_is_freed_while_its_trace_is_held(monkeypatch):
    made, start = [], Interpreter.__init__

    def watched(machine, *args):
        start(machine, *args)
        made.extend(map(weakref.ref, (machine, machine.world)))

    monkeypatch.setattr(Interpreter, "__init__", watched)
    sources = [WITH_CODE, *(path.read_text(encoding="utf-8") for path in PROGRAMS)]
    traces = [trace_of(source, helper=HELPER) for source in sources]
    gc.collect()
    assert [reference() for reference in made] == [None] * 2 * len(traces)
