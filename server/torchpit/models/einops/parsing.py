"""Reads the pattern language of einops."""

from __future__ import annotations

import re
from typing import NamedTuple, TypeAlias

from torchpit.models.kit.arguments import Undecided
from torchpit.models.torch.ops.einsum import ELLIPSIS

Group: TypeAlias = tuple[str, ...]  # the names that make up one axis; none for a size of 1

_NAME = r"\.\.\.|\w+"
_SIDE = re.compile(r"(?:[\w\s]|\.\.\.|\((?:[\w\s]|\.\.\.)*\))*")


class Pattern(NamedTuple):
    left: list[Group]
    right: list[Group]
    numbers: dict[str, int]  # the sizes of the axes that are written as numbers
    is_rest_merged: bool  # the right side has its ellipsis in brackets


def parse(text: str) -> Pattern:
    """Raises `Undecided` for what einops would not read."""
    sides = text.split("->")
    if len(sides) != 2 or not all(_SIDE.fullmatch(s) and s.count(ELLIPSIS) < 2 for s in sides):
        raise Undecided
    numbers: dict[str, int] = {}

    def named(word: str) -> str:
        if not word.isdecimal():
            return word
        # Two equal numbers are different axes.
        name = word + "'" * len(numbers)
        numbers[name] = int(word)
        return name

    left, right = (
        [
            tuple(named(word) for word in re.findall(_NAME, group) if word != "1")
            for group in re.findall(rf"\([^)]*\)|{_NAME}", side)
        ]
        for side in sides
    )
    merges_left, merges_right = (bool(re.search(r"\([^)]*\.\.\.", side)) for side in sides)
    if merges_left:
        raise Undecided
    return Pattern(left, right, numbers, merges_right)


def names_in(groups: list[Group]) -> list[str]:
    return [name for group in groups for name in group]
