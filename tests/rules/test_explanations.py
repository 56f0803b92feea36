import re

import pytest

from torchpit.rulekit.catalogue import HEADINGS, all_rules

each_rule = pytest.mark.parametrize("entry", all_rules(), ids=lambda entry: entry.name)


@each_rule
def test_folder_rule_and_title_share_one_name(entry):
    assert entry.rule.name == entry.name
    assert entry.explanation.startswith(f"# {entry.name}\n\n")


@each_rule
def test_summary_is_one_short_sentence(entry):
    assert entry.summary.endswith(".")
    assert len(entry.summary) <= 100


@each_rule
def test_headings_are_the_fixed_ones_in_order(entry):
    headings = re.findall(r"^## (.*)", entry.explanation, re.MULTILINE)
    assert headings == [heading for heading in HEADINGS if heading in headings]
    assert headings[:5] == list(HEADINGS[:5])
    assert all(entry.section(heading) for heading in headings)


@each_rule
def test_a_hover_on_source_refers_to_nothing_that_is_not_there(entry):
    shown = entry.section("Why") + entry.section("How to fix it") if entry.rule.handlers else ""
    assert not re.search(r"(?i)in the (message|traceback)|the warning|(order|example) below", shown)


@each_rule
def test_nothing_of_the_scaffold_is_left(entry):
    files = [entry.folder / "README.md", *entry.folder.rglob("*.py")]
    assert [path.name for path in files if "TODO" in path.read_text(encoding="utf-8")] == []
