"""Configs: dicts whose values are settings, and which libraries let a program read by attribute."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from torchpit.facts.assumptions import Assumption, Assumptions, guess
from torchpit.facts.dims import Symbol, as_symbol, from_symbol
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.values import Const, Dict, Either, Integer, Unknown

_UNCHANGED = guess("code out of sight leaves the config as it is")


class Config(Dict):
    __slots__ = ("cls", "guesses", "parent")

    def __init__(
        self, cls: Class, entries: dict[Any, Value] | None = None, *, is_open: bool = False
    ) -> None:
        super().__init__(entries, is_open=is_open)
        self.cls = cls
        self.guesses: dict[Hashable, Value] = {}  # keys that were read but never seen set
        self.parent: Config | None = None  # through which an interpolation finds other keys


def _assumptions_of(value: Value) -> Assumptions:
    if type(value) is Integer:
        symbol = as_symbol(value.dim)
        return symbol.assumptions if symbol else ()
    return value.assumptions if isinstance(value, Unknown) else ()


def config_key_of(value: Value) -> Assumption | None:
    """If it is a config's value, or was given on the command line: that it stays so."""
    for one in _assumptions_of(value):
        if one.source:
            return one
    return None


def holds_settings(value: object, depth: int = 3) -> bool:
    """Whether it is a config, or a part of one. A container is judged by its first value."""
    if type(value) is Config:
        return True
    if isinstance(value, (Dict, List, Tuple)):
        parts = value.entries().values() if isinstance(value, Dict) else value.items
        return depth > 0 and holds_settings(next(iter(parts), None), depth - 1)
    return isinstance(value, (Integer, Unknown)) and config_key_of(value) is not None


def usual_constant(value: Value) -> Const | None:
    """What it is in the usual run."""
    if isinstance(value, Integer):
        symbol = as_symbol(value.dim)
        usual = symbol.usual if symbol else None
        return Const(usual, value.origin) if isinstance(usual, int) else None
    if isinstance(value, Unknown) and value.default is not None:
        return usual_constant(value.default)
    if isinstance(value, Either) and value.test.usually is not None:
        return usual_constant(value.then if value.test.usually else value.otherwise)
    return value if isinstance(value, Const) else None


def doubted(value: Value) -> Value:
    """A config's value that may have been replaced: hints show it, and no finding rests on it."""
    if type(value) is Either:
        arms = doubted(value.then), doubted(value.otherwise)
        is_same = arms[0] is value.then and arms[1] is value.otherwise
        return value if is_same else Either(value.test, *arms)
    assumptions = _assumptions_of(value)
    if not assumptions or _UNCHANGED in assumptions or config_key_of(value) is None:
        return value
    assumptions += (_UNCHANGED,)
    if isinstance(value, Integer) and (old := as_symbol(value.dim)):
        symbol = Symbol(old.name, minimum=None, usual=old.usual, assumptions=assumptions)
        return Integer(from_symbol(symbol), value.origin)
    assert isinstance(value, Unknown)
    unknown = Unknown(value.reason, value.python_type)
    unknown.default, unknown.assumptions = value.default, assumptions
    return unknown
