from __future__ import annotations

from torchpit.rulekit import Context, Evidence, Rule, Severity
from torchpit_rules.data import loaders

rule = Rule("shared-memory-exhausted", severity=Severity.ERROR)


@rule.on_crash(
    r"unable to (?:write to|resize) file </torch_|unable to allocate shared memory"
    r"|unable to mmap \d+ bytes from file </torch_.*No space left"
    r"|Unexpected bus error encountered in worker|worker \(pid \d+\) is killed by signal: Bus error"
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    message = (
        "shared memory (`/dev/shm`) is too small for the batches that the workers prepare: "
        "enlarge it (`docker run --shm-size=8g`), or use fewer workers"
    )
    loaders.report_on_loader(crash, ctx, message, has_fix=True)
