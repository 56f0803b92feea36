from __future__ import annotations

from collections.abc import Iterator

from torchpit.rulekit import Advice, Context, Evidence, Installation, Rule, Severity
from torchpit_rules.data import loaders

rule = Rule("shared-memory-exhausted", severity=Severity.ERROR)

_ENLARGE = "enlarge it (`docker run --shm-size=8g`), or use fewer workers"
_ENOUGH_BYTES = 256 << 20  # four workers hold about 150 MiB in batches of 32 ImageNet images


@rule.on_crash(
    r"unable to (?:write to|resize) file </torch_|unable to allocate shared memory"
    r"|unable to mmap \d+ bytes from file </torch_.*No space left"
    r"|Unexpected bus error encountered in worker|worker \(pid \d+\) is killed by signal: Bus error"
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    message = (
        "shared memory (`/dev/shm`) is too small for the batches that the workers prepare: "
        f"{_ENLARGE}"
    )
    loaders.report_on_loader(crash, ctx, message, has_fix=True)


@rule.on_installation
def in_installation(found: Installation) -> Iterator[Advice]:
    shm = found.shared_memory
    if shm and shm.free_bytes < _ENOUGH_BYTES:
        is_small = shm.total_bytes < 2 * _ENOUGH_BYTES
        yield Advice(
            Severity.WARNING,
            f"`/dev/shm` has {shm.free_bytes >> 20} MiB free, which the workers of a `DataLoader` "
            "fill with a few batches of images",
            _ENLARGE if is_small else "see what fills it: a killed run can leave files there",
        )
