"""Finds the name that was probably meant."""

from __future__ import annotations

from collections.abc import Iterable

from torchpit.query import Site, modules, values


def nearest(name: str, candidates: Iterable[str], cutoff: float = 0.75) -> list[str]:
    """The closest candidates. There are several only if they are equally close."""
    from difflib import SequenceMatcher

    scores = {c: SequenceMatcher(None, name.lower(), c.lower()).ratio() for c in candidates}
    best = max(scores.values(), default=0.0)
    return [candidate for candidate, score in scores.items() if score == best >= cutoff]


def misspelt_constructor(module: values.Instance) -> Site | None:
    """A method such as `__int__` or `_init_`, in a class that has no `__init__` of its own."""
    if module.cls.defines("__init__"):
        return None
    own = {n: site for n, site in modules.methods_of(module).items() if module.cls.defines(n)}
    found = nearest("__init__", (n for n in own if n.startswith("_") and n.endswith("_")), 0.85)
    return own[found[0]] if found else None
