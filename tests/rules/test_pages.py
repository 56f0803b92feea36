"""The manual's pages on the rules are current and true."""

import re

from scripts import rule_pages
from tests.support.analysis import findings_in
from torchpit.rulekit.catalogue import all_rules


def test_the_pages_are_current():
    pages = rule_pages.pages()
    stale = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `python scripts/rule_pages.py`, and commit what it writes"


def test_each_rule_is_listed_with_a_link_that_works():
    docs = rule_pages.ROOT / "docs"
    links = re.findall(r"(?m)^\| \[(.*?)\]\((.*?)\)", rule_pages.pages()[docs / "rules.md"])
    assert [name for name, _ in links] == [entry.name for entry in all_rules()]
    for name, target in links:
        assert (docs / target).read_text(encoding="utf-8").startswith(f"# {name}\n")


def test_a_rule_listed_without_a_fix_offers_none():
    for entry in all_rules():
        if entry.rule.handlers and not rule_pages.has_fix(entry):
            for path in (entry.folder / "examples").glob("bad*.py"):
                found = findings_in(path.read_text(encoding="utf-8"))
                fixes = [f.fixes for f in found if f.rule == entry.name]
                assert not any(fixes), f"teach `PASSES_A_FIX` in rule_pages.py about {entry.name}"


def test_each_rule_that_reads_output_is_in_the_index():
    silent = [e.name for e in all_rules() if e.rule.signatures and not [*rule_pages.errors_of(e)]]
    assert silent == []


def test_the_doctors_page_names_the_rules_that_it_asks():
    page = (rule_pages.ROOT / "docs" / "doctor.md").read_text(encoding="utf-8")
    table = page.partition("## What it checks")[2].partition("###")[0]
    asked = {entry.name for entry in all_rules() if "doctor" in rule_pages.found_in(entry)}
    assert set(re.findall(r"(?m)^\| `(.*?)`", table)) == asked
