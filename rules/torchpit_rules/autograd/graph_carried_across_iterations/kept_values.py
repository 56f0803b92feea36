"""A variable or a list that one step leaves for the next."""

from __future__ import annotations

from torchpit.query import Site, Value, graphs, order, symbols, syntax, tensors, values, variables
from torchpit.rulekit import Context, Edit, InsertStatement, MoveStatement, note
from torchpit_rules.autograd.graph_carried_across_iterations.causes import Cause, fix_with


def kept_value(ctx: Context, carry: graphs.Carry) -> Cause | None:
    if lists := [carrier for carrier in carry.carriers if _grows(carrier)]:
        return _never_emptied(ctx, carry, lists)
    return _kept_state(ctx, carry) if carry.carriers else None


def _grows(carrier: graphs.LoopCarriedRead) -> bool:
    """A list that keeps its old elements, unlike one that holds a state for each layer."""
    parent = next(syntax.ancestors(carrier.site))
    return isinstance(carrier.value, values.List) and (
        syntax.operator_of(parent) == "+"
        or parent in symbols.attributes(parent, "append", "extend", "insert")
    )


def _step_block(carry: graphs.Carry) -> list[order.Block]:
    """The blocks around the backward pass, up to the loop's body."""
    found, body = [], syntax.body_of(carry.current.loop)
    for block in order.blocks_around(carry.backward.call):
        found.append(block)
        if block.statements == body:
            break
    return found


def _name_in(ctx: Context, carrier: graphs.LoopCarriedRead, block: order.Block) -> str | None:
    name, site = carrier.site.text.rpartition(".")[2], block.call.site
    if isinstance(carrier.owner, values.Scope):
        return name if block.call.scope is carrier.owner else None
    path = variables.path_to(ctx.trace, carrier.owner, site)
    return path and f"{path}.{name}"


def _after_backward(carry: graphs.Carry, block: order.Block) -> list[Site]:
    """The statement of the backward pass, and those that surely follow it."""
    start = block.index_of(carry.backward.call) or 0
    following = block.statements[start:]
    end = next((i for i, s in enumerate(following) if syntax.leaves_block(s)), len(following))
    return following[:end]


def _start_afresh(carry: graphs.Carry, carrier: graphs.LoopCarriedRead) -> list[Edit]:
    """Moves `total = 0` or `losses = []` into the loop, if each pass is one step."""
    loop, name = carry.current.loop, carrier.site.text
    body, siblings = syntax.body_of(loop), syntax.block_of(loop)
    first = _step_block(carry)[-1]
    is_each_pass = carry.backward.at.guard == carry.earlier.at.guard and first.statements == body
    if (
        not is_each_pass
        or first.call.scope is not carrier.owner
        or syntax.block_of(first.call.site) != body
    ):
        return []
    setters = [s for s in siblings[: siblings.index(loop)] if name in variables.names_bound(s)]
    sides = syntax.sides_of(setters[-1]) if setters else None
    if sides is None or sides[1].text not in ("0", "0.", "0.0", "[]"):
        return []
    return [MoveStatement(setters[-1], body[0])]


def _never_emptied(ctx: Context, carry: graphs.Carry, lists: list[graphs.LoopCarriedRead]) -> Cause:
    name = lists[0].site.brief
    text = f"`{name}` is never emptied, and keeps"
    filled = (note(lists[0].site, "it grows here"),)
    for block in _step_block(carry):
        names = [_name_in(ctx, carrier, block) for carrier in lists]
        following = _after_backward(carry, block)
        if None in names or not following:
            continue
        others = [statement for statement in following if syntax.emptied_by(statement)]
        if not others and carry.has_other_way_to_weights:
            break  # a memory of old results, which should be stored detached
        edits = [edit for carrier in lists for edit in _start_afresh(carry, carrier)]
        if len(edits) < len(lists):
            code = "\n".join(f"{name}.clear()" for name in dict.fromkeys(names))
            edits = [InsertStatement((others or following)[-1], code, after=True)]
        fixes = fix_with(ctx, carry, f"Empty `{name}` for each step", edits)
        return (
            Cause(others[-1], text, fixes, filled) if others else Cause(lists[0].site, text, fixes)
        )
    return Cause(lists[0].site, text, [])


def _detached(name: str, value: Value) -> str | None:
    kinds = {type(one) for one in values.alternatives(value)}
    if kinds == {tensors.Tensor}:
        return f"{name}.detach()"
    if isinstance(value, values.Unknown):
        return (
            f'{name}.detach() if hasattr({name}, "detach") else tuple(s.detach() for s in {name})'
        )
    if isinstance(value, values.Tuple | values.List) and not getattr(value, "fields", ()):
        part = "s" if name != "s" else "t"
        inner = {_detached(part, item) for item in values.samples(value.items)}
        if len(inner) == 1 and (each := inner.pop()):
            code = f"{each} for {part} in {name}"
            return f"tuple({code})" if isinstance(value, values.Tuple) else f"[{code}]"
    return None


def _kept_state(ctx: Context, carry: graphs.Carry) -> Cause:
    first = carry.carriers[0]
    name = first.site.brief
    site = carry.assignment_of(first) or first.site
    text = f"`{name}` carries into the next step"
    fixes = []
    is_sum = all(
        syntax.operator_of(syntax.statement_of(c.site)) == "+" or c.nodes[0].op == "add"
        for c in carry.carriers
    )
    resets = [edit for carrier in carry.carriers for edit in _start_afresh(carry, carrier)]
    if is_sum and len(resets) == len(carry.carriers) and carry.is_loss(first):
        fixes = fix_with(ctx, carry, f"Start `{name}` afresh in each step", resets)
    for block in _step_block(carry):
        names = [_name_in(ctx, carrier, block) for carrier in carry.carriers]
        codes = [n and _detached(n, c.value) for n, c in zip(names, carry.carriers, strict=True)]
        following = _after_backward(carry, block)
        setters = [s for s in block.statements if set(names) & variables.names_bound(s)]
        is_set_in_time = all(
            s in following or s.line < following[0].line for s in setters if following
        )
        if None not in codes and following and is_set_in_time:
            code = "\n".join(dict.fromkeys(f"{n} = {c}" for n, c in zip(names, codes, strict=True)))
            edits: list[Edit] = [InsertStatement(following[-1], code, after=True)]
            fixes += fix_with(ctx, carry, f"Detach `{name}` after each step", edits)
            break
    return Cause(site, text, fixes)
