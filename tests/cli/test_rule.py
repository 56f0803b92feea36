import json

from torchpit import __version__
from torchpit.rulekit.catalogue import all_rules, rule_named


def test_list_has_every_rule(torchpit):
    names = [rule.name for rule in all_rules()]
    listed = torchpit("rule").stdout.split()
    assert all(name in listed for name in names)
    records = json.loads(torchpit("rule", "--output-format", "json").stdout)
    assert [record["name"] for record in records] == names


def test_one_rule(torchpit):
    explanation = rule_named("backward-twice").explanation
    assert torchpit("rule", "backward-twice").stdout.strip() == explanation.strip()
    record = json.loads(torchpit("rule", "backward-twice", "--output-format", "json").stdout)
    assert set(record) == {"name", "category", "severity", "summary", "explanation"}
    assert (record["severity"], record["explanation"]) == ("error", explanation)


def test_mistyped_rule_gets_a_suggestion(torchpit):
    done = torchpit("rule", "backwards-twice")
    assert done.returncode == 2
    assert "backward-twice" in done.stderr


def test_version(torchpit):
    assert torchpit("--version").stdout == f"torchpit {__version__}\n"
