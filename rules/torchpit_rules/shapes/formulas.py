"""Writes a layer's new size as code."""

from __future__ import annotations

import re
from collections.abc import Sequence

from torchpit.rulekit import Call, Site, dims, expressions, sizes

_LARGEST_MULTIPLE = 4  # as from two directions, or a few tensors joined
_WHOLE_TERM = re.compile(r"(^|\+ )\(([^()]*)\)(?= [-+]|$)")


def resized(site: Site, call: Call, old: dims.Dim, factors: Sequence[dims.Dim]) -> str | None:
    """The argument at `site` for the product of `factors`, keeping the names that it uses."""
    new, before = sizes.number(dims.product(factors)), sizes.number(old)
    if new is None:
        return None
    parts = expressions.factors_of(site)
    names = [part.text for part in parts if expressions.integer_in(part) is None]
    literal = dims.product(expressions.integer_in(part) or 1 for part in parts)
    named = sizes.number(before // literal) if before and names else None
    codes = [_code_for(factor, call) for factor in factors]
    follows_settings = not all(code.isdigit() for code in codes)
    if named and str(named) in codes:
        codes.remove(str(named))
        return _product([*names, *codes])
    if named and not follows_settings and new % named == 0 and new <= named * _LARGEST_MULTIPLE:
        return _product([*names, *([str(new // named)] if new > named else [])])
    return _product(codes) if follows_settings or parts[1:] else str(new)


def _code_for(size: dims.Dim, call: Call) -> str:
    """An expression of the settings that are in scope, with the others at their defaults."""
    spellings: list[str] = []
    stand_ins: dict[dims.Symbol, dims.Dim] = {}
    for symbol in dict.fromkeys(dims.symbols_in(size)):
        if symbol.setting and (spelling := sizes.spelling_of_setting(symbol, call)):
            stand_ins[symbol] = dims.unknown_size(f"_{len(spellings)}_")
            spellings.append(spelling)
    code = dims.spell(dims.substitute(size, lambda symbol: stand_ins.get(symbol, symbol.usual)))
    code = re.sub(r"(?<=.)(//|[-+*])", r" \1 ", code or str(sizes.number(size)))
    code = _WHOLE_TERM.sub(r"\1\2", code)
    return re.sub(r"_(\d+)_", lambda found: spellings[int(found[1])], code)


def _product(codes: list[str]) -> str:
    if len(codes) == 1:
        return codes[0]
    return " * ".join(f"({code})" if re.search(r"[-+/% ]", code) else code for code in codes)
