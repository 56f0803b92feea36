"""Every weight behind the loss is frozen."""

from __future__ import annotations

from torchpit.query import events, graphs, syntax, variables
from torchpit.rulekit import Context, Fix, InsertStatement


def thaw(ctx: Context, cut: graphs.Cut, route: graphs.Route) -> list[Fix]:
    """Fine-tuning that forgot its head. Weights that were trained before need more thought."""
    user = route.user.call if route.user else None
    freezes = [e for e in ctx.trace.events(events.RequiresGradSet) if e.call is cut.call]
    if user is None or user.module is None or not freezes:
        return []
    if any(e.at.time < freezes[0].at.time for e in ctx.trace.events(events.Backward)):
        return []
    loops = [
        one.loop
        for one in freezes[0].at.passes
        if syntax.function_of(one.loop) == syntax.function_of(cut.site)
    ]
    statement = syntax.statement_of(loops[0] if loops else cut.site)
    path = variables.path_to_layer(ctx.trace, user.module, statement)
    if path is None or path.replace("[", ".").split(".")[0] not in variables.names_read(statement):
        return []
    edit = InsertStatement(statement, f"{path}.requires_grad_(True)", after=True)
    return [Fix(f"Train the last layer, `{path}`", (edit,))]
