"""Makes a computed tensor a leaf."""

from __future__ import annotations

from torchpit.query import Node, Site, dataflow, events, syntax, tensors
from torchpit.rulekit import Context, Fix, Replace


def maker_of(facts: tensors.Facts) -> Site | None:
    """The expression that gave the tensor its graph."""
    node = facts.node
    while node.op in ("join", "requires_grad_") and node.inputs:
        node = max(node.inputs, key=lambda parent: (parent.leaf is None, parent.bit))
    # A helper that makes the leaf and then loses it is wrong for every caller.
    call, leaves = node.call, (one.call for one in dataflow.lineage(node) if one.leaf is not None)
    if call and all(made and made.scope is call.scope for made in leaves) and facts.requires_grad:
        return call.site
    return dataflow.expression_that_made(node)


def is_only_moved(facts: tensors.Facts) -> bool:
    """Whether it stays the leaf on a machine that lacks the device."""
    node, device = facts.node, facts.device
    is_cast = facts.origins.dtype is node.call
    is_open = device is None or device.is_conditional
    return node.op == "to" and is_open and not is_cast and node.inputs[0].leaf is not None


def source_within(facts: tensors.Facts, site: Site) -> Site | None:
    """The call inside the expression that makes its one leaf."""
    pending: list[Node] = [facts.node]
    for node in pending:
        pending += [parent for parent in node.inputs if parent.bit and node.leaf is None]
        if node.call is None or site not in (node.call.site, *syntax.ancestors(node.call.site)):
            return None
    sources = [node.call.site for node in pending if node.leaf is not None and node.call]
    return sources[0] if len(sources) == 1 else None


def make_leaves(ctx: Context, every: list[tensors.Facts]) -> list[Fix]:
    """One fix for them all, or none."""
    fixes = [_make_leaf(facts, site) if (site := maker_of(facts)) else None for facts in every]
    edits = tuple(dict.fromkeys(edit for fix in fixes if fix for edit in fix.edits))
    if not fixes[0] or not all(fixes):
        return []
    cuts_off = any(_has_trained_source(ctx, facts) for facts in every)
    return [Fix(fixes[0].title, edits, is_workaround=cuts_off)]


def _has_trained_source(ctx: Context, facts: tensors.Facts) -> bool:
    """Whether an optimizer also holds a leaf that gets its gradient through this tensor."""
    site = maker_of(facts)
    if site is None or source_within(facts, site):
        return False
    target = syntax.assigned_to(site)
    held = {one for event in ctx.trace.events(events.NewOptimizer) for one in event.parameters}
    sources = (node.leaf for node in dataflow.lineage(facts.node)[1:] if node.bit & facts.node.may)
    # After `w = w * 2`, the new tensor takes the place of the old one.
    return any(
        leaf in held and not (target and leaf.name == target.text) for leaf in sources if leaf
    )


def _make_leaf(facts: tensors.Facts, site: Site) -> Fix | None:
    is_whole = syntax.assigned_to(site) or syntax.is_returned(site)
    if syntax.sides_of(site) or not (is_whole or source_within(facts, site)):
        return None
    source = source_within(facts, site)
    if source is not None and source.callee == "Parameter":
        data = syntax.argument_of(source, "data", 0)
        if data is None or "{" in site.text or len(syntax.positional_arguments(source) or ()) != 1:
            return None
        wrapper = source.text.replace(data.text, "{}", 1)
        inner = data.text if data.callee or data.is_dotted_name else f"({data.text})"
        code = wrapper.format(site.text.replace(source.text, inner, 1))
        return Fix("Make the `Parameter` last", (Replace(site, code),))
    flag = source and syntax.argument_of(source, "requires_grad")
    if source is not None and flag is not None and "{" not in site.text:
        plain = source.text.replace(f", requires_grad={flag.text}", "", 1)
        if plain != source.text and flag.text == "True":
            code = site.text.replace(source.text, plain, 1)
            code = code if site.callee else f"({code})"
            return Fix("Call `requires_grad_()` last", (Replace(site, f"{code}.requires_grad_()"),))
    return Fix("Make it a leaf", (Replace(site, "{0}.detach().requires_grad_()", (site,)),))
