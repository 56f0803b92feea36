"""Comments, formatting, the user's own names and input checks change no finding."""

from random import Random

import pytest

from tests.properties import rewrites
from tests.properties.tempting_names import PROGRAMS
from tests.support.analysis import findings_in, program
from torchpit.rulekit.catalogue import all_rules

REWRITES = (
    rewrites.commented,
    rewrites.reformatted,
    rewrites.plainly_renamed,
    rewrites.misleadingly_renamed,
    rewrites.renamed_to_roles,
    rewrites.with_input_checks,
)


def findings_of(source):
    return sorted(
        (f.rule, f.severity.value, rewrites.statement_number(source, f.span.start.line))
        for f in findings_in(source)
    )


@pytest.mark.parametrize(
    "entry", [entry for entry in all_rules() if entry.rule.handlers], ids=lambda entry: entry.name
)
def test_another_way_to_write_an_example_has_the_same_findings(entry):
    changes = []
    for path in sorted((entry.folder / "examples").glob("*.py")):
        source = path.read_text(encoding="utf-8")
        if "torchpit:" in source or path.stem == "prepare":
            continue  # a suppression is the one comment that counts
        expected = findings_of(source)
        for rewrite in REWRITES:
            variant = rewrite(source, Random(f"{entry.name} {path.stem}"))
            if (found := findings_of(variant)) != expected:
                changes.append(f"{path.name}, {rewrite.__name__}: {expected} became {found}")
    assert not changes, "\n".join(changes)


@pytest.mark.parametrize(("rule", "is_found", "source"), PROGRAMS.values(), ids=PROGRAMS)
def test_what_a_name_holds_decides_and_not_what_it_is_called(rule, is_found, source):
    for name in ("thing", *rewrites.MISLEADING_NAMES):
        found = {f.rule for f in findings_in(program(source).replace("NAME", name))}
        assert (rule in found) == is_found, name
