"""Prepares a tensor for NumPy, in code that other callers may give lists or arrays."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.edits.descriptions import AppendMethodCall, Edit, Replace
from torchpit.edits.spelling import spelling_of
from torchpit.facts import sequences, tensors
from torchpit.facts.heap import Value
from torchpit.query import proofs, syntax, variables
from torchpit.rulekit.rules import Context
from torchpit.source.files import Site


class Preparation(NamedTuple):
    edits: tuple[Edit, ...]
    suits_every_type: bool  # whatever the expression gives today, the new one runs too


def prepared_for_numpy(
    ctx: Context, site: Site, value: Value | None, method: str
) -> Preparation | None:
    """Calls `detach` or `cpu` on the tensor that `site` gives, or on each in its list."""
    if isinstance(value, sequences.List | sequences.Tuple):
        return _each(ctx, site, value, method)
    if syntax.user_of(site).callee == "numpy" or proofs.is_tensor(ctx.trace, site):
        # Lists and arrays have no method `numpy`.
        while method == "detach" and site.callee == "cpu" and site.receiver is not None:
            site = site.receiver
        return Preparation((AppendMethodCall(site, method),), True)
    if _is_parameter(site):
        test = spelling_of("torch.is_tensor", site)
        edit = Replace(site, f"{{0}}.{method}() if {test.code}({{0}}) else {{0}}", (site,))
        return Preparation((edit, *test.imports), True)
    return Preparation((AppendMethodCall(site, method),), False)


def _each(
    ctx: Context, site: Site, listed: sequences.List | sequences.Tuple, method: str
) -> Preparation | None:
    if not all(isinstance(one, tensors.Tensor) for one in sequences.samples(listed.items)):
        return None
    if _is_parameter(site):
        test = spelling_of("torch.is_tensor", site)
        code = f"[item.{method}() if {test.code}(item) else item for item in {{0}}]"
        return Preparation((Replace(site, code, (site,)), *test.imports), False)
    elements = syntax.elements_of(site)
    is_sure = elements is not None and all(proofs.is_tensor(ctx.trace, one) for one in elements)
    edit = Replace(site, f"[tensor.{method}() for tensor in {{0}}]", (site,))
    return Preparation((edit,), is_sure)


def _is_parameter(site: Site) -> bool:
    return site.text.isidentifier() and bool(variables.parameters_behind(site))
