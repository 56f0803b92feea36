from __future__ import annotations

from torchpit.rulekit import (
    AppendMethodCall,
    Context,
    Evidence,
    Fix,
    Rule,
    SetKeyword,
    Severity,
    syntax,
)

rule = Rule("sequence-lengths", severity=Severity.ERROR)

_PACK = "pack_padded_sequence"


@rule.on_crash(r"lengths\W? array (must|has to) be sorted in decreasing order")
def unsorted(crash: Evidence, ctx: Context) -> None:
    call = crash.only_call(_PACK) if "enforce_sorted" in crash.message else None
    edits = (SetKeyword(call, "enforce_sorted", "False", position=3),) if call else ()
    fixes = [Fix("Pass `enforce_sorted=False`", edits)] if edits else []
    ctx.report(call or crash.span, "the sequences are not sorted, longest first", fixes=fixes)


@rule.on_crash(r"'lengths' argument should be a 1D CPU int64 tensor, but got 1D (cuda|mps|xpu)")
def on_the_gpu(crash: Evidence, ctx: Context) -> None:
    call = crash.only_call(_PACK)
    lengths = syntax.argument_of(call, "lengths", 1) if call else None
    fixes = [Fix("Add `.cpu()`", (AppendMethodCall(lengths, "cpu"),), safe=True)] if lengths else []
    ctx.report(
        lengths or crash.span, "the lengths are on the GPU, and must be on the CPU", fixes=fixes
    )


@rule.on_crash(r"Length of all samples has to be greater than 0")
def empty(crash: Evidence, ctx: Context) -> None:
    ctx.report(
        crash.span, "a sequence of this batch is empty: leave such samples out of the dataset"
    )
