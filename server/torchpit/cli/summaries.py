"""Findings in numbers: the closing line, and the table of `--statistics`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable

from torchpit.check.findings import Finding
from torchpit.cli.console import Console, counted
from torchpit.cli.offered import Fixable, Offers
from torchpit.cli.text_format import STYLES
from torchpit.rulekit import Severity


def summary(
    findings: list[Finding], scope: str, fixed: int, fixable: Callable[[Finding], Fixable]
) -> str:
    counts = Counter(finding.severity for finding in findings)
    nouns = {level: level.value for level in Severity} | {Severity.INFO: "info message"}
    found = ", ".join(
        counted(counts[level], noun) for level, noun in nouns.items() if counts[level]
    )
    if fixed:
        text = f"Fixed {counted(fixed, 'finding')}; {found or 'none'} left in {scope}"
    else:
        text = f"Found {found} in {scope}" if found else f"No findings in {scope}"
    kinds = Counter(map(fixable, findings))
    ways = [f"{kinds['safe']} fixable with --fix"] if kinds["safe"] else []
    if kinds["unsafe"]:
        ways.append(f"{kinds['unsafe']} {'more' if ways else 'fixable'} with --fix --unsafe-fixes")
    return f"{text} ({', '.join(ways)})." if ways else f"{text}."


def show_statistics(findings: list[Finding], offers: Offers, as_json: bool, out: Console) -> None:
    kinds: dict[tuple[str, Severity], Counter[Fixable]] = {}
    for finding in findings:
        kinds.setdefault((finding.rule, finding.severity), Counter())[offers.fixable(finding)] += 1
    rows = sorted(kinds.items(), key=lambda row: (-row[1].total(), row[0][0]))
    if as_json:
        records = [
            {
                "rule": rule,
                "severity": severity.value,
                "count": counts.total(),
                "safe_fixes": counts["safe"],
                "unsafe_fixes": counts["unsafe"],
            }
            for (rule, severity), counts in rows
        ]
        out.lines(json.dumps(records, indent=2))
        return
    digits, width = len(str(len(findings))), max((len(rule) for rule, _ in kinds), default=0)
    for (rule, severity), counts in rows:
        fixes = [f"{counts[kind]} {kind}" for kind in ("safe", "unsafe") if counts[kind]]
        rest = f"  {rule:{width}}  fixes: {', '.join(fixes)}" if fixes else f"  {rule}"
        out.line(f"{counts.total():{digits}}  ", (f"{severity.value:7}", STYLES[severity]), rest)
