from __future__ import annotations

from torchpit.query import Site, events, order, syntax, tensors
from torchpit.rulekit import Context, Fix, Replace, Rule, Severity
from torchpit_rules.performance.steps import recurs

rule = Rule("create-on-device", severity=Severity.HINT)

Transfer = events.Transfer
_RANDOM = ("rand", "randn", "randint", "randperm")
_FACTORIES = ("zeros", "ones", "full", "empty", "eye", "arange", "linspace", *_RANDOM)


@rule.on(Transfer)
def in_source(move: Transfer, ctx: Context) -> None:
    source, made = move.site.receiver, move.source.node.call
    if source is None or move.source.device is None or move.source.device.kind != "cpu":
        return
    if made is not None and made.site == source and source.callee in _FACTORIES:
        is_repeated = move.at.passes or any(call.module for call in move.call.stack())
        if is_repeated and not {"generator", "pin_memory", "device"} & made.kwargs.keys():
            message = f"`{source.brief}` is built on the CPU and then copied: pass `device=`"
            ctx.report(source, message, fixes=_on_device(move, source))
    elif source.is_dotted_name and not move.source.storage.writes and recurs(ctx, move):
        others = (m for m in order.later(ctx.trace, Transfer, move) if m.site == move.site)
        is_fixed = not syntax.is_changed_in(move.at.passes[-1].loop, source)
        if is_fixed and all(other.source.node is move.source.node for other in others):
            message = f"`{source.brief}` does not change, yet is copied to the GPU in every step"
            ctx.report(move.site, f"{message}: move it once, before the loop")


def _on_device(move: Transfer, factory: Site) -> list[Fix]:
    given = [site for site, _ in move.call.written[1:]]
    if move.site.callee == "to" and len(given) == 1 and len(move.call.args) == 2:
        if move.source.dtype != move.result.dtype or isinstance(move.call.args[1], tensors.Tensor):
            return []
        device = given[0].text
    elif move.site.callee == "cuda" and not given:
        device = '"cuda"'
    else:
        return []
    if move.call.kwargs or not factory.text.endswith(")") or "#" in factory.text:
        return []
    code = f"{factory.text[:-1].rstrip().rstrip(',')}, device={device})"
    template = code.replace("{", "{{").replace("}", "}}")
    return [Fix(f"Pass `device={device}`", (Replace(move.site, template),))]
