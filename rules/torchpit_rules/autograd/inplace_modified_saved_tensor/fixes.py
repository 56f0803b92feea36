from __future__ import annotations

from torchpit.query import graphs, syntax, tensors
from torchpit.rulekit import AppendMethodCall, Context, Edit, Fix
from torchpit_rules.autograd.out_of_place import copy_before, out_of_place


def keep_saved(ctx: Context, found: list[graphs.Overwrite]) -> list[Fix]:
    """One fix that mends every overwrite, or none."""
    edits: dict[Edit, None] = {}
    has_copies = False
    for overwrite in found:
        node, _, write = overwrite
        own = out_of_place(ctx, write.call, write.tensor)
        has_copies |= not own
        own = own or _copy_operand(overwrite)
        statement = syntax.statement_of(write.site)
        savers = [syntax.statement_of(call.site) for call in node.call.stack()] if node.call else []
        if not own and statement not in savers[:1]:
            own = copy_before(ctx, write.call, write.tensor)
        if not own:
            return []
        edits |= dict.fromkeys(own)
    title = "Keep the saved values with `.clone()`" if has_copies else "Compute it out of place"
    return [Fix(title + (f" ({len(edits)} places)" if len(edits) > 1 else ""), tuple(edits))]


def _copy_operand(overwrite: graphs.Overwrite) -> list[Edit]:
    """Gives the op a copy to save, as far out as the write does not share the call."""
    node, saved, write = overwrite
    if saved.role == "output" or node.call is None or saved.tensor.is_parameter:
        return []
    around_write = {call.site for call in write.call.stack()}
    edits: list[Edit] = []
    for call in node.call.stack():
        if call.site in around_write and call.site != node.call.site:
            break
        written = call.written[1:] if call.site == write.site else call.written
        sites = [
            site
            for site, value in written
            if isinstance(value, tensors.Tensor) and value.facts.storage is saved.storage
        ]
        edits = [AppendMethodCall(site, "clone") for site in sites] or edits
    return edits
