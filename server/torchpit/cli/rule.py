"""`torchpit rule`: one rule's explanation, or the list of rules."""

from __future__ import annotations

import json
from argparse import Namespace

from torchpit.cli.console import BadInput, Console, ExitStatus, Style
from torchpit.rulekit.catalogue import RuleEntry, UnknownRule, all_rules, rule_named


def run(arguments: Namespace, out: Console, err: Console) -> ExitStatus:
    as_json = arguments.output_format == "json"
    if arguments.name is not None:
        try:
            rule = rule_named(arguments.name)
        except UnknownRule as error:
            raise BadInput(str(error)) from error
        out.lines(json.dumps(_record(rule), indent=2) if as_json else rule.explanation)
    elif as_json:
        out.lines(json.dumps([_record(rule) for rule in all_rules()], indent=2))
    else:
        _list(all_rules(), out)
    return ExitStatus.CLEAN


def _record(rule: RuleEntry) -> dict[str, str]:
    return {
        "name": rule.name,
        "category": rule.category,
        "severity": rule.severity.value,
        "summary": rule.summary,
        "explanation": rule.explanation,
    }


def _list(rules: list[RuleEntry], out: Console) -> None:
    width = max(len(rule.name) for rule in rules)
    for category in sorted({rule.category for rule in rules}):
        out.line((category, Style.BOLD))
        for rule in rules:
            if rule.category == category:
                out.line(f"  {rule.name:{width}}  {rule.severity.value:7}  {rule.summary}")
