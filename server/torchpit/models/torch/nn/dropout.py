"""Dropout. In eval mode, or with a rate of 0, it returns its very input."""

from __future__ import annotations

from torchpit.facts.heap import Value
from torchpit.facts.tensors import Tensor
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.results import change_facts
from torchpit.models.kit.rows import Recipe, compute, compute_in_place, op
from torchpit.models.torch.nn.layers import base_layer, layer, through
from torchpit.models.torch.nn.operands import is_above_zero, note_mode, optional_flag

_BASE = base_layer("_DropoutNd")
_DROPS = Recipe(layout=choices.preserved, saves=choices.saves(private=True))


def _perhaps_dropped(a: Arguments, name: str) -> Tensor:
    """Only the facts that the input and a dropped copy share."""
    result = compute(a, name, _DROPS._replace(saves=choices.saves_unknown))
    facts, own = result.facts, a.input.facts
    agreed = facts._replace(
        layout=facts.layout if facts.layout == own.layout else None,
        requires_grad=own.requires_grad if facts.requires_grad == own.requires_grad else None,
        is_leaf=own.is_leaf if facts.is_leaf == own.is_leaf else None,
    )
    change_facts(a.call, result, agreed)
    return result


def _dropped(a: Arguments, name: str) -> Tensor:
    conditions = (optional_flag(a, "training"), is_above_zero(a["p"]))
    in_place = optional_flag(a, "inplace")
    if False in conditions:
        return a.input
    if None in conditions or in_place is None:
        return _perhaps_dropped(a, name)
    return compute_in_place(a, name, _DROPS) if in_place else compute(a, name, _DROPS)


def _define(layer_name: str, name: str, by_default: bool) -> None:
    def body(a: Arguments) -> Value:
        result = _dropped(a, name)
        note_mode(a, name, "training", is_above_zero(a["p"]), result)
        return result

    op(f"F.{name}", f"input:T, p=0.5, training={by_default}, inplace=False", body)
    # The layers for alpha dropout accept `inplace` and ignore it.
    attributes = "p training inplace" if by_default else "p training"
    layer(layer_name, "p=0.5, inplace=False", through(f"F.{name}", attributes), base=_BASE)


for _suffix in ("", "1d", "2d", "3d"):
    _define(f"Dropout{_suffix}", f"dropout{_suffix}", by_default=True)
_define("AlphaDropout", "alpha_dropout", by_default=False)
_define("FeatureAlphaDropout", "feature_alpha_dropout", by_default=False)
