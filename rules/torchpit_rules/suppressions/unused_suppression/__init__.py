from __future__ import annotations

from torchpit.rulekit import Rule, Severity

# It has no handler: the analysis reports it, once every other rule has had its turn.
rule = Rule("unused-suppression", severity=Severity.INFO)
