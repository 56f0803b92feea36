"""The kinds of row in the tables. A version is always torch's, for torchvision's names too."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

Version = tuple[int, int]


class Name(NamedTuple):
    """A module, class, function or attribute.

    Where the exact release is in doubt a row names a later one, so a project that is told of a
    replacement has it.
    """

    since: Version
    use: str = ""  # the advice, unless `new` says it all
    new: str = ""  # a name that can stand in its place
    removed: Version | None = None
    is_stub: bool = False  # once removed it still exists, and only calling it raises
    calls_only: bool = False  # it is fine as a type
    is_module: bool = False  # importing it warns
    unless: str = ""  # a parameter; a call that passes it is fine
    signature: str = ""  # the parameters that can be passed by position
    # From the parameters that a call passes to its replacement. `p=2` needs that literal, `p=#`
    # any integer, and `*` stands for all other arguments. `@` is the name when it is not called.
    rewrites: Mapping[str, str] = {}
    differs: str = ""  # for which inputs the rewrite computes something else

    @property
    def advice(self) -> str:
        return self.use or f"use `{self.new}`"


class Keyword(NamedTuple):
    callees: str  # a pattern for their dotted names
    since: Version
    advice: str
    # From the value as written to what replaces the whole argument. `*` is any value, `{0}`.
    rewrites: Mapping[str, str] = {}
    removed: Version | None = None
    most_positionals: int | None = None  # a further one may overrule the new keyword


def each(names: str, row: Name) -> dict[str, Name]:
    return dict.fromkeys(names.split(), row)


def moved(names: str, old: str, new: str, since: Version) -> dict[str, Name]:
    """`old` and `new` are patterns in which `{}` is each of `names`."""
    return {old.format(name): Name(since, new=new.format(name)) for name in names.split()}
