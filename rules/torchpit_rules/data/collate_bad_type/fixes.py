"""Ways to skip a sample that is missing, and to convert an image."""

from __future__ import annotations

import re

from torchpit.query import Site, assumptions, events, faults, symbols, syntax, values, variables
from torchpit.rulekit import Context, Edit, Fix, InsertStatement, Replace, SetKeyword, spelling_of
from torchpit_rules.data import loaders

_FILTER = """\
def {name}(samples):
    return {collate}([sample for sample in samples if sample is not None])"""


def marks_a_skip(statement: Site) -> bool:
    return re.fullmatch(r"return[ (]*(?:None[, ]*)*\)?", statement.code) is not None


def skipping(fault: faults.SampleCannotBeCollated, last: Site, ctx: Context) -> list[Fix]:
    """`last` is the statement after which the caller has `None`."""
    epoch = next((e for e in ctx.trace.events(events.LoaderIterated) if e.call is fault.call), None)
    if (
        assumptions.SOME_SAMPLES not in fault.assumptions
        or epoch is None
        or len(fault.returned_at) > 1
    ):
        return []
    return [*_next_sample(fault, epoch, last), *([] if fault.place else _filtering(epoch, ctx))]


def _next_sample(
    fault: faults.SampleCannotBeCollated, epoch: events.LoaderIterated, last: Site
) -> list[Fix]:
    getter, dataset, options = fault.getter, epoch.options.dataset, epoch.options
    # Under a subset or a sampler, the next sample may belong to another split.
    takes_all = options.sampler == options.batch_sampler == values.NONE
    if getter is None or not isinstance(dataset, values.Instance) or not takes_all:
        return []
    names = list(map(symbols.name_of, syntax.parameters_of(getter.site)))
    has_length = isinstance(dataset.cls.find("__len__"), values.Function)
    if dataset.cls.find("__getitem__") is not getter or len(names) != 2 or not has_length:
        return []
    if syntax.accepts(getter.site, 2) or not variables.is_settled_before(names[1], last):
        return []
    code = f"return {names[0]}[({names[1]} + 1) % len({names[0]})]"
    is_replaced = marks_a_skip(last) or last.text == "pass"
    edit = Replace(last, code) if is_replaced else InsertStatement(last, code, after=True)
    return [Fix("Return the next sample in its place", (edit,), is_workaround=True)]


def _filtering(epoch: events.LoaderIterated, ctx: Context) -> list[Fix]:
    made = loaders.made_at(epoch)
    if not loaders.can_edit(epoch) or epoch.options.batch_size == values.Const(1):
        return []
    name = syntax.unused_name("collate_without_none", made.file)
    collate = spelling_of("torch.utils.data.default_collate", syntax.top_statement(made))
    edits = (
        *collate.imports,
        *loaders.with_collate(epoch, name, _FILTER.format(name=name, collate=collate.code), ctx),
    )
    return [Fix("Leave such samples out, in a `collate_fn`", edits, is_workaround=True)]


def to_tensor(fault: faults.SampleCannotBeCollated, site: Site) -> list[Fix]:
    """`site` is the `return` of the image, or the call that makes a dataset of torchvision."""
    spelt = spelling_of("torchvision.transforms.ToTensor", site)
    edit: Edit | None = None
    if assumptions.SOME_SAMPLES in fault.assumptions:
        return []
    if returned := syntax.returned_by(site):
        parts = syntax.elements_of(returned) if len(fault.place) == 1 else None
        index = fault.place[0] if fault.place else None
        image = parts[index] if parts and isinstance(index, int) else None
        if target := image if fault.place else returned:
            edit = Replace(target, f"{spelt.code}()({{0}})", (target,))
    elif fault.getter is None and fault.place == (0,) and site.callee is not None:
        has_few_positionals = len(syntax.positional_arguments(site) or ()) < 2
        if has_few_positionals and syntax.argument_of(site, "transform") is None:
            edit = SetKeyword(site, "transform", f"{spelt.code}()")
    # An import of torchvision could fail where the project has only PIL.
    return [Fix("Convert with `ToTensor`", (edit,))] if edit and not spelt.imports else []
