from __future__ import annotations

from collections.abc import Iterator

from torchpit.rulekit import Advice, Context, Evidence, Installation, Rule, Severity
from torchpit_rules.data import loaders

rule = Rule("too-many-open-files", severity=Severity.ERROR)


@rule.on_crash(r"received \d+ items of ancdata|Too many open files")
def in_traceback(crash: Evidence, ctx: Context) -> None:
    is_named = "</torch_" in crash.message or "with the workers" in " ".join(crash.message.split())
    is_sharing = loaders.passes_through(crash, r"torch/multiprocessing/")
    is_pasted = "ancdata" in crash.message and not crash.crash.frames
    if is_named or is_sharing or is_pasted or loaders.is_in_loader(crash):
        message = (
            "the process ran out of file descriptors, and each tensor kept from a worker holds "
            "one: `clone()` what you keep, or raise `ulimit -n`"
        )
        ctx.report(crash.span, message)


@rule.on_installation
def in_installation(found: Installation) -> Iterator[Advice]:
    limit, hard_limit = found.open_files or (None, None)
    # Elsewhere torch shares tensors by name, and keeps no descriptor.
    if found.python.platform == "linux" and limit and limit <= 1024:
        higher = min(hard_limit or 65536, 65536)
        raise_it = f"run `ulimit -n {higher}`" if higher > limit else "have the hard limit raised"
        yield Advice(
            Severity.INFO,
            f"a process may open {limit} files, and each tensor kept from a worker holds one",
            f"`clone()` what you keep, or {raise_it}",
        )
