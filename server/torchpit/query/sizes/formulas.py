"""Writes a new size as code."""

from __future__ import annotations

import re
from collections.abc import Sequence

from torchpit.facts import dims
from torchpit.facts.calls import Call
from torchpit.query import syntax
from torchpit.query.sizes.numbers import number, spelling_of_setting
from torchpit.source.files import Site

_LARGEST_MULTIPLE = 4  # as from two directions, or a few tensors joined
_WHOLE_TERM = re.compile(r"(^|\+ )\(([^()]*)\)(?= [-+]|$)")


def with_same_names(
    site: Site, call: Call | None, old: int, factors: Sequence[dims.Dim]
) -> str | None:
    """The product of `factors` as a multiple of the names at `site`, which now gives `old`."""
    parts, new = syntax.factors_of(site), number(dims.product(factors))
    names = [part.text for part in parts if syntax.integer_in(part) is None]
    named = old // (number(dims.product(syntax.integer_in(p) or 1 for p in parts)) or 1)
    if not names or not named or new is None:
        return None
    codes = [_code_for(factor, call) for factor in factors]
    if str(named) in codes:
        codes.remove(str(named))
        return _product([*names, *codes])
    if not all(map(str.isdigit, codes)):
        return _product(codes) if all(name in " ".join(codes) for name in names) else None
    if new % named == 0 and new <= named * _LARGEST_MULTIPLE:
        return _product([*names, *([str(new // named)] if new > named else [])])
    return None


def from_settings(site: Site, call: Call | None, factors: Sequence[dims.Dim]) -> str:
    """The product in terms of the settings that `call` sees, or else as numbers."""
    call = None if site.file.is_config else call
    codes = [_code_for(factor, call) for factor in factors]
    if syntax.factors_of(site)[1:] or not all(map(str.isdigit, codes)):
        return _product(codes)
    return str(number(dims.product(factors)))


def _code_for(size: dims.Dim, call: Call | None) -> str:
    """An expression of the settings that are in scope, with the others at their defaults."""
    spellings: list[str] = []
    stand_ins: dict[dims.Symbol, dims.Dim] = {}
    for symbol in dict.fromkeys(dims.symbols_in(size)):
        if call and symbol.assumptions and (spelling := spelling_of_setting(symbol, call)):
            stand_ins[symbol] = dims.unknown_size(f"_{len(spellings)}_")
            spellings.append(spelling)
    code = dims.spell(dims.substitute(size, lambda symbol: stand_ins.get(symbol, symbol.usual)))
    code = re.sub(r"(?<=.)(//|[-+*])", r" \1 ", code or str(number(size)))
    code = _WHOLE_TERM.sub(r"\1\2", code)
    return re.sub(r"_(\d+)_", lambda found: spellings[int(found[1])], code)


def _product(codes: list[str]) -> str:
    if len(codes) == 1:
        return codes[0]
    return " * ".join(f"({code})" if re.search(r"[-+/% ]", code) else code for code in codes)
