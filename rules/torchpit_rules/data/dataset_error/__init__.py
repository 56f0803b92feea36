from __future__ import annotations

from torchpit.rulekit import Context, Evidence, Rank, Rule, Severity
from torchpit_rules.data import loaders

rule = Rule("dataset-error", severity=Severity.ERROR)


_LONGEST_QUOTE = 120
_NO_ERRORS = ("KeyboardInterrupt", "SystemExit", "StopIteration", "")


@rule.on_crash(r"", rank=Rank.LAST_RESORT)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    error = crash.crash
    if error.is_warning or error.follows == "summary" or error.exception in _NO_ERRORS:
        return
    functions = {frame.function for frame in error.call_chain}
    is_in_worker = "DataLoader worker" in error.wrapper or "_worker_loop" in functions
    is_reading = loaders.is_in_loader(crash) and bool(functions & {"fetch", "__getitem__"})
    if error.is_handled or "DataLoader worker (pid" in error.message:
        return
    if not is_in_worker and not is_reading:
        return
    text = error.message.partition("\n")[0].replace("`", "'")
    text = text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 1]}…"
    message = f"loading a sample raised `{': '.join(filter(None, [error.exception, text]))}`"
    message += "; use `num_workers=0` to debug it" if is_in_worker else ""
    epoch = loaders.epoch_at_crash(crash, ctx)
    ctx.report(crash.span, message, because=[loaders.reading_note(epoch)] if epoch else [])
