from __future__ import annotations

from torchpit.query import events
from torchpit.rulekit import Rule, Severity
from torchpit_rules.training.gradients_not_applied.no_step import never_stepped
from torchpit_rules.training.gradients_not_applied.order import cleared_too_early, stepped_too_early
from torchpit_rules.training.gradients_not_applied.other_weights import holds_other_weights

rule = Rule("gradients-not-applied", severity=Severity.WARNING)

rule.on(events.Step)(cleared_too_early)
rule.on(events.Step)(stepped_too_early)
rule.on(events.NewOptimizer)(never_stepped)
rule.on(events.NewOptimizer)(holds_other_weights)
