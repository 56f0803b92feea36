"""Words and edits for the places where a graph is cut."""

from __future__ import annotations

from collections.abc import Sequence

from torchpit.query import Site, SourceFile, graphs, symbols, syntax, tensors, values
from torchpit.rulekit import Context, DeleteStatement, Edit, Fix, Replace, spelling_of

_COPIES = ("tensor", "Tensor", "FloatTensor", "DoubleTensor", "Variable")
_STEPS = ("argmax", "argmin", "max", "min", "round", "topk")


def describe(cut: graphs.Cut) -> str:
    site, op = cut.site, cut.node.op
    if cut.kind is graphs.CutKind.SWITCH:
        return f"`{site.brief}` turns gradients off"
    if cut.kind is graphs.CutKind.FREEZE:
        return f"`{syntax.statement_of(site).brief}` freezes the weights"
    if op in ("detach", "data"):
        return f"`{site.brief}` leaves the graph behind"
    if op == "item":
        return f"`{site.brief}` gives Python numbers, which have no graph"
    if site.callee in _COPIES:
        return f"`{site.brief}` makes a new tensor without the graph"
    if site.callee in ("numpy", "from_numpy"):
        return f"`{site.brief}` goes through NumPy, which has no gradients"
    advice = " (use the scores themselves)" if op in _STEPS else ""
    return f"`{site.brief}` has no gradient{advice}"


def _kept_part(site: Site) -> Site | None:
    """The tensor with a graph that an expression such as `x.detach()` starts from."""
    if site.callee in ("detach", "item", "requires_grad_"):
        return site.receiver
    if site.callee in (*_COPIES, "float"):
        arguments = syntax.positional_arguments(site)
        return arguments[0] if arguments else None
    return syntax.owner_of(site) if site.text.endswith(".data") else None


def _stacked(cut: graphs.Cut) -> list[Edit] | None:
    """`torch.tensor(losses)` becomes `torch.stack(losses)`."""
    site, given = cut.site, cut.call.args[0]
    if not isinstance(given, values.List | values.Tuple):
        return None
    elements = list(values.samples(given.items))
    argument = _kept_part(site)
    if argument is None or not all(
        isinstance(one, tensors.Tensor) or getattr(one, "read_from", None) for one in elements
    ):
        return []
    stack, callee = spelling_of("torch.stack", site), syntax.callee_of(site)
    if callee is None or cut.call.kwargs:
        return [Replace(site, f"{stack.code}({{0}})", (argument,)), *stack.imports]
    return [Replace(callee, stack.code), *stack.imports]


def rejoin(ctx: Context, route: graphs.Route, flagged: Site | None = None) -> list[Fix]:
    """Takes out every cut on a route, and the call that sets `requires_grad` afterwards."""
    edits: list[Edit] = []
    kept: dict[Site, Site] = {}
    files = ctx.trace.files
    for cut in route.cuts:
        part = _kept_part(cut.site) if cut.kind is graphs.CutKind.OP else None
        if part is None or (cut.node.op != "Variable" and _is_shared(cut, route, files)):
            return []
        stacked = _stacked(cut) if cut.site.callee in _COPIES and cut.call.args else None
        if stacked == []:
            return []
        edits += stacked or []
        kept |= {} if stacked else {cut.site: part}
    if flagged is not None and flagged not in route.sites:
        if flagged.callee is None or syntax.is_statement(flagged):
            edits.append(DeleteStatement(flagged))
        elif (part := _kept_part(flagged)) is not None:
            kept[flagged] = part
    for site, part in kept.items():
        while part in kept:
            part = kept[part]
        if site not in kept.values():
            edits.append(Replace(site, "{0}", (part,)))
    return [Fix(_title(route), tuple(edits))] if route.cuts else []


def _is_shared(cut: graphs.Cut, route: graphs.Route, files: Sequence[SourceFile]) -> bool:
    """Whether other callers of a helper may rely on a result with no graph."""
    function = syntax.function_of(cut.site)
    user = route.user and route.user.call
    if user and function == syntax.function_of(user.site):
        return False
    return symbols.serves_several(syntax.statement_of(cut.site), files)


def _title(route: graphs.Route) -> str:
    names = dict.fromkeys(site.callee or "data" for site in route.sites)
    return f"Keep the graph: do without {' and '.join(f'`{name}`' for name in names)}"
