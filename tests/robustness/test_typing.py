"""Seeded: no state of a buffer on the way to a real script makes anything raise."""

import random
from pathlib import Path

import pytest

from tests.support.analysis import MAIN, snapshot_of
from torchpit.check.analyzer import check
from torchpit.project.settings import Settings
from torchpit.source.repair import parse_with_repair

EXAMPLE = Path(__file__).parents[2] / "examples" / "sequence_classifier"
SCRIPTS = {path.stem: path.read_text(encoding="utf-8") for path in sorted(EXAMPLE.glob("*.py"))}


def analyse(text):
    report = check(snapshot_of(text, **SCRIPTS), [MAIN], Settings(select=("ALL",)))
    assert report.failures == [], text
    for finding in report.findings:
        if finding.span.path == MAIN:
            assert finding.span.end.line <= text.count("\n") + 1
        for fix in finding.fixes:
            fix.resolve()


def test_typing_a_script_character_by_character():
    for length in range(len(SCRIPTS["model"]) + 1):
        analyse(SCRIPTS["model"][:length])


@pytest.mark.parametrize("name", SCRIPTS)
def test_typing_into_the_middle_of_a_script(name):
    rng, text = random.Random(0), SCRIPTS[name]
    for _ in range(25):
        start = rng.randrange(len(text))
        analyse(text[:start] + text[text.find("\n", start) :])


@pytest.mark.parametrize("name", SCRIPTS)
def test_one_half_typed_line_loses_no_other_definition(name):
    def defined(source):
        parsed = parse_with_repair(source)
        assert not parsed.is_beyond_repair, source
        return {(node.name, node.lineno) for node in parsed.tree.body if hasattr(node, "name")}

    lines, whole = SCRIPTS[name].split("\n"), defined(SCRIPTS[name])
    for row, line in enumerate(lines):
        for length in range(len(line)):
            source = "\n".join([*lines[:row], line[:length], *lines[row + 1 :]])
            assert {at for _, at in whole - defined(source)} <= {row + 1}, source
