from __future__ import annotations

import re

from torchpit.query import Site, Value, assumptions, dataflow, faults, proofs, values
from torchpit.rulekit import Context, Evidence, Fix, Rule, Severity, note, prepared_for_numpy
from torchpit_rules.devices.placement import RUNS_ON_GPU, may_run_only_on_cpu

rule = Rule("numpy-on-gpu", severity=Severity.ERROR)


@rule.on(faults.ArrayFromTensorOnGpu)
def in_source(fault: faults.ArrayFromTensorOnGpu, ctx: Context) -> None:
    facts, origin = fault.tensor, fault.tensor.origins.device
    lost = dataflow.lost_conversion(ctx.trace, fault, facts, "cpu")
    ctx.assume(assumptions.NOT_REPORTED_ELSEWHERE, when=lost)  # by discarded-result
    ctx.assume(RUNS_ON_GPU, when=may_run_only_on_cpu(fault, ctx))
    site = dataflow.argument_holding(fault.call, facts)
    name = f"`{site.brief}`" if site else "a tensor"
    listed = next((s for s, value in fault.call.written if value is fault.source), None)
    if listed and isinstance(fault.source, values.List | values.Tuple):
        name, site = f"a tensor in `{listed.brief}`", listed
    fixes = _moved(ctx, fault.site, site, fault.source) if site else []
    message = (
        f"NumPy cannot read {name}, which is on {facts.device.kind if facts.device else 'a GPU'}"
    )
    story = [note(origin.site, "the device is chosen here")] if origin else []
    ctx.report(fault.site, message, because=story, fixes=fixes)


@rule.on_crash(
    r"can't convert (\S+ device type|CUDA) tensor to numpy", confirms=faults.ArrayFromTensorOnGpu
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    found = re.search(r"convert (\S+)", crash.message)
    message = f"NumPy cannot read a tensor on {found[1].lower() if found else 'a GPU'}"
    call = None if crash.library_functions else crash.only_call("numpy")
    if call is None or call.receiver is None:
        ctx.report(crash.span, f"{message}: pass `tensor.cpu()` to this call")
    else:
        ctx.report(call, message, fixes=_moved(ctx, call, call.receiver, None))


def _moved(ctx: Context, call: Site, source: Site, value: Value | None) -> list[Fix]:
    preparation = prepared_for_numpy(ctx, source, value, "cpu")
    # Safe: on the CPU, `cpu()` gives the tensor itself, and on a GPU nobody can tell the copy.
    is_unnoticed = proofs.only_reads(ctx.trace, call) or proofs.may_be_copied(
        ctx.trace, source, call
    )
    if preparation is None or (not is_unnoticed and dataflow.write_through(ctx.trace, call)):
        return []
    return [
        Fix("Add `.cpu()`", preparation.edits, safe=is_unnoticed and preparation.suits_every_type)
    ]
