"""Each file in `programs/` states what the analysis must know, beside the line that assigns it.

    y = x.t()  # -> float32 [3, 2] cpu no-grad strided

Name only the facts that matter; `-> unknown` says that the value is not known to be a tensor. In a
line that assigns several names, separate their facts with `;`. Every file also runs under real
torch, which must contradict nothing that the analysis claims on any line. A file that cannot run
here says why in a line that starts with `# not run:`.
"""

import re
from pathlib import Path

import pytest

from tests.support.analysis import MAIN, trace_of
from tests.support.reality import claims_in, contradictions, run_recording
from torchpit.facts.faults import Fault
from torchpit.query.wording import show_shape

FOLDER = Path(__file__).parent / "programs"
PROGRAMS = sorted(FOLDER.rglob("*.py"))
RUNNABLE = [path for path in PROGRAMS if "# not run:" not in path.read_text(encoding="utf-8")]


def name_of(path):
    return path.relative_to(FOLDER).with_suffix("").as_posix()


def words_for(facts):
    if facts is None:
        return {"unknown"}
    return {
        show_shape(facts.shape),
        facts.dtype.name if facts.dtype else "unknown-dtype",
        facts.device.kind if facts.device else "unknown-device",
        {True: "grad", False: "no-grad", None: "unknown-grad"}[facts.requires_grad],
        {True: "leaf", False: "non-leaf", None: "unknown-leaf"}[facts.is_leaf],
        {True: "contiguous", False: "strided", None: "unknown-layout"}[facts.is_contiguous],
    }


@pytest.mark.parametrize("path", PROGRAMS, ids=name_of)
def test_the_analysis_knows_the_stated_facts(path):
    source = path.read_text(encoding="utf-8")
    trace = trace_of(source)
    claims = claims_in([trace], MAIN)
    stated = [
        (number, line, match[1])
        for number, line in enumerate(source.split("\n"), 1)
        if (match := re.search(r"# -> (.*)", line))
    ]
    assert stated
    missed = []
    for number, line, expectations in stated:
        names = sorted((n for at, n in claims if at == number), key=lambda n: _column(line, n))
        for index, expected in enumerate(expectations.split(";")):
            known = words_for(claims[number, names[index]]) if index < len(names) else {"nothing"}
            if not set(re.findall(r"\[.*?\]|\S+", expected)) <= known:
                missed.append(f"line {number}: {line.strip()}\n    got {sorted(known)}")
    assert not missed, "\n".join(missed)
    assert [(type(f).__name__, f.site.line) for f in trace.events(Fault)] == []


def _column(line, name):
    found = re.search(rf"(?<![\w.]){re.escape(name)}\b", line)
    return found.start() if found else 0


@pytest.mark.parametrize("path", RUNNABLE, ids=name_of)
def test_real_torch_contradicts_no_claim(path):
    source = path.read_text(encoding="utf-8")
    claims, seen = claims_in([trace_of(source)], MAIN), run_recording(source)
    assert claims.keys() & seen.keys()
    wrong = {
        f"line {line}, `{name}`: {problem}"
        for (line, name), facts in claims.items()
        if facts is not None
        for real in seen.get((line, name), ())
        for problem in contradictions(facts, real)
    }
    assert not wrong, "\n".join(sorted(wrong))
