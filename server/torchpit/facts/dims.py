"""Sizes: integers or small polynomials. Two sizes are equal, different or undecided."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import gcd
from operator import attrgetter
from types import EllipsisType
from typing import NamedTuple, TypeAlias, final

from torchpit.facts.assumptions import Assumption, Assumptions, union
from torchpit.facts.heap import next_serial

_MOST_TERMS = 12
_HIGHEST_DEGREE = 10
PRIME = "′"  # after the name of a size that another size had first


class Symbol:
    """An integer that is not known, or is known only for the usual run.

    Set `minimum`, `usual` and `is_exact` before it goes into a `Poly`, which keeps what follows.
    """

    __slots__ = (
        "assumptions", "counts_axes", "is_exact", "is_presumed", "is_rank", "last", "minimum",
        "name", "serial", "usual",
    )  # fmt: skip

    def __init__(
        self,
        name: str | None = None,
        *,
        minimum: int | None = 1,
        usual: Dim | None = None,
        assumptions: Assumptions = (),
        is_exact: bool = False,
        last: Dim | None = None,
    ) -> None:
        self.serial = next_serial()
        self.name = name
        self.minimum = minimum
        self.usual = usual  # a setting's default, or the size of a full batch
        self.assumptions = assumptions  # under which it has the usual value
        self.is_exact = is_exact  # it always has the usual value, and exists for its name
        self.last = last  # the size of a shorter last batch
        self.is_rank = False  # it was given to a process group as the process's own number
        self.counts_axes = False  # it is the rank of a tensor
        self.is_presumed = False  # it is the size of an axis that its tensor may not have


class Rounded(Symbol):
    """A whole number that a division was rounded to, in some direction."""

    __slots__ = ("quotient",)

    def __init__(self, quotient: Dim) -> None:
        super().__init__(minimum=None)
        self.quotient = quotient


class Quotient(NamedTuple):
    """A floor division that does not simplify."""

    numerator: Dim
    denominator: Dim


_Atom: TypeAlias = Symbol | Quotient
_Monomial: TypeAlias = frozenset[tuple[_Atom, int]]
_Terms: TypeAlias = dict[_Monomial, int]
_CONSTANT: _Monomial = frozenset()
_is_exact = attrgetter("is_exact")


@final  # so that `type(dim) is Poly` tells all; `isinstance` is slow to say no
class Poly:
    """Never constant: arithmetic returns an `int` when the symbols cancel."""

    __slots__ = ("_exact", "_least", "_symbols", "_usual", "terms")

    def __init__(self, terms: _Terms, symbols: tuple[Symbol, ...] | None = None) -> None:
        self.terms, self._symbols = terms, symbols
        # Every op that a size passes through asks for these. `...`: it is not worked out yet.
        self._exact: Dim | EllipsisType | None = ...  # None: it is this one
        self._usual: Dim | EllipsisType | None = ...
        self._least: int | EllipsisType | None = ...

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        if self._symbols is None:
            found: tuple[Symbol, ...] = ()
            for monomial in self.terms:
                for atom, _ in monomial:
                    found += (atom,) if isinstance(atom, Symbol) else _symbols_of_quotient(atom)
            self._symbols = found
        return self._symbols

    def __eq__(self, other: object) -> bool:
        return type(other) is Poly and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: Dim, sign: int = 1) -> Dim:
        if type(other) is not Poly:
            if not other:
                return self
            terms = self.terms.copy()
            terms[_CONSTANT] = terms.get(_CONSTANT, 0) + sign * other
            return _normalised(terms, self._symbols)
        terms = self.terms.copy()
        for monomial, coefficient in other.terms.items():
            terms[monomial] = terms.get(monomial, 0) + sign * coefficient
        return _normalised(terms)

    def __mul__(self, other: Dim) -> Dim:
        terms: _Terms = {}
        if type(other) is not Poly:
            if other == 1:
                return self
            for monomial, coefficient in self.terms.items():
                terms[monomial] = coefficient * other
            return Poly(terms, self._symbols) if other else 0
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = _combined(left, right, 1)
                if _degree(monomial) > _HIGHEST_DEGREE:
                    return unknown_integer()
                terms[monomial] = terms.get(monomial, 0) + a * b
        return _normalised(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self.__add__(other, -1)

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - (self // other) * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - (other // self) * self

    def __repr__(self) -> str:
        return spell(self) or "?"


Dim: TypeAlias = int | Poly


def from_symbol(atom: _Atom) -> Poly:
    return Poly({frozenset(((atom, 1),)): 1}, (atom,) if isinstance(atom, Symbol) else None)


def unknown_size(name: str | None = None, minimum: int = 1) -> Poly:
    return from_symbol(Symbol(name, minimum=minimum))


def unknown_integer(name: str | None = None) -> Poly:
    return from_symbol(Symbol(name, minimum=None))


def as_symbol(dim: Dim) -> Symbol | None:
    """The symbol, if `dim` is nothing more than one."""
    if type(dim) is Poly and len(dim.terms) == 1:
        for monomial, coefficient in dim.terms.items():
            for atom, power in monomial if coefficient == len(monomial) == 1 else ():
                return atom if power == 1 and isinstance(atom, Symbol) else None
    return None


def symbols_in(dim: Dim) -> tuple[Symbol, ...]:
    return dim.symbols if type(dim) is Poly else ()


def _symbols_of_quotient(quotient: Quotient) -> tuple[Symbol, ...]:
    return symbols_in(quotient.numerator) + symbols_in(quotient.denominator)


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def divide_exactly(numerator: Dim, denominator: Dim) -> Dim | None:
    """The quotient, if there is no remainder whatever the symbols are."""
    if type(numerator) is not Poly and type(denominator) is not Poly:
        return numerator // denominator if denominator and not numerator % denominator else None
    divisor = _terms(denominator)
    if len(divisor) == 1:
        return _divide_by_term(_terms(numerator), *next(iter(divisor.items())))
    for monomial, coefficient in _terms(numerator).items():
        for term in divisor.items():
            guess = _divide_by_term({monomial: coefficient}, *term)
            if guess is not None and guess * denominator == numerator:
                return guess
    return None


def substitute(dim: Dim, value_of: Callable[[Symbol], Dim | None]) -> Dim:
    """`dim` with each symbol replaced by `value_of(symbol)`, unless that is None."""
    if type(dim) is not Poly:
        return dim
    found = _replaced(dim, value_of, lambda part: substitute(part, value_of))
    return dim if found is None else found


def _replaced(
    poly: Poly, value_of: Callable[[Symbol], Dim | None], within: Callable[[Dim], Dim]
) -> Dim | None:
    """None if nothing is replaced. `within` does the same to a symbol's value or a division."""
    for symbol in poly.symbols:
        if value_of(symbol) is not None:
            break
    else:
        return None
    total: Dim = 0
    for monomial, coefficient in poly.terms.items():
        term: Dim = coefficient
        for atom, power in monomial:
            if isinstance(atom, Symbol):
                value = value_of(atom)
                factor = from_symbol(atom) if value is None else within(value)
            else:
                above, below = within(atom.numerator), within(atom.denominator)
                is_same = above is atom.numerator and below is atom.denominator
                factor = from_symbol(atom) if is_same else _floor_divide(above, below)
            term = term * (factor if power == 1 else product([factor] * power))
        total = total + term
    return total


def exactly(dim: Dim) -> Dim:
    """`dim` without the symbols that only name a known number."""
    if type(dim) is not Poly:
        return dim
    if dim._exact is ...:
        dim._exact = None
        if any(map(_is_exact, dim.symbols)):
            dim._exact = _replaced(dim, lambda one: one.usual if one.is_exact else None, exactly)
    return dim if dim._exact is None else dim._exact


def usually(dim: Dim) -> Dim:
    """`dim` in a run with no flags, on a full batch."""
    if type(dim) is not Poly:
        return dim
    if dim._usual is ...:
        dim._usual = _replaced(dim, attrgetter("usual"), usually)
    return dim if dim._usual is None else dim._usual


def settings_behind(*dims: Dim) -> Assumptions:
    """What the usual values of `dims` rest on."""
    found: list[Assumption] = []
    for symbol in (symbol for dim in dims for symbol in symbols_in(dim)):
        if symbol.usual is not None:
            found += (*settings_behind(symbol.usual), *symbol.assumptions)
    return union(found) if found else ()


def is_equal(a: Dim, b: Dim) -> bool:
    if a is b:
        return True
    if type(b) is not Poly:
        a = exactly(a)
        return type(a) is not Poly and a == b
    return a == b or exactly(a) == exactly(b)


def is_greater(a: Dim, b: Dim, *, sizes_exceed_one: bool = False) -> bool:
    """Whether `a > b` can be proven, optionally taking every unknown size to be 2 or more."""
    if type(b) is not Poly:
        if type(a) is not Poly:
            return a > b
    elif type(a) is not Poly and isinstance(exact := exactly(b), Poly) and _is_rising(exact):
        return False  # it has no upper bound
    else:
        a, b = a - b, 0
    a = exactly(a)
    if type(a) is not Poly:
        return a > b
    if sizes_exceed_one:
        least = _least(a, 2)
    elif a._least is ...:
        least = a._least = _least(a, None)
    else:
        least = a._least
    return least is not None and least > b


def _is_rising(poly: Poly) -> bool:
    for monomial, coefficient in poly.terms.items():  # noqa: SIM110 (`all` takes twice as long)
        if coefficient < 0 and monomial:
            return False
    return True


def _least(poly: Poly, every_minimum: int | None) -> int | None:
    """The value at the atoms' minimums, if it can be shown that there is no lower one."""
    least = 0
    for monomial, term in poly.terms.items():
        for atom, power in monomial:
            minimum = every_minimum or _minimum(atom)
            if minimum is None:
                return None
            term *= minimum**power
        least += term
    if _is_rising(poly):
        return least
    if max((_degree(monomial), c < 0) for monomial, c in poly.terms.items())[1]:
        return None  # no term outgrows the negative one
    # Write each atom as its minimum plus something non-negative, and look at the signs.
    # `Poly` gives up on many terms and would lose their signs, so these are multiplied out here.
    shifted: _Terms = {}
    for monomial, coefficient in poly.terms.items():
        parts = [(_CONSTANT, coefficient)]
        for atom, power in monomial:
            minimum, factor = every_minimum or _minimum(atom) or 0, frozenset({(atom, 1)})
            for _ in range(power):
                raised = [(_combined(m, factor, 1), c) for m, c in parts]
                parts = raised + [(m, c * minimum) for m, c in parts]
        for own, c in parts:
            shifted[own] = shifted.get(own, 0) + c
    return least if all(c >= 0 for monomial, c in shifted.items() if monomial) else None


def is_different(a: Dim, b: Dim, *, sizes_exceed_one: bool = False) -> bool:
    if type(a) is not Poly:
        if type(b) is not Poly:
            return a != b
        a, b = b, a
    elif a is b:
        return False
    if type(b) is Poly:
        if _is_unbounded(a) and _is_unbounded(b):
            return False
        a, b = a - b, 0
    return (
        is_greater(a, b, sizes_exceed_one=sizes_exceed_one)
        or is_greater(b, a, sizes_exceed_one=sizes_exceed_one)
        or _never_reaches(a, b)
    )


def _is_unbounded(dim: Dim) -> bool:
    """Whether it is one symbol, which may be any large number."""
    symbol = as_symbol(dim)
    return symbol is not None and not symbol.is_exact


def _never_reaches(dim: Dim, number: int) -> bool:
    """As no integers make `128*height*width` 3136."""
    step, rest = 0, -number
    for monomial, coefficient in _terms(dim).items():
        if monomial:
            step = gcd(step, coefficient)
        else:
            rest += coefficient
    return step > 1 and rest % step != 0


def conflict(a: Dim, b: Dim) -> Assumptions | None:
    """What `a != b` rests on (nothing if it always holds), or None if it may not hold."""
    if a is b or a == b:
        return None
    if is_different(a, b):
        return ()
    x, y = usually(a), usually(b)
    # A default of 0 switches a part off, and is no size that a tensor gets.
    if (x is not a or y is not b) and 0 not in (x, y) and is_different(x, y):
        return settings_behind(a, b)
    return None


def spell(dim: Dim) -> str | None:
    """`dim` as an expression, or None if it holds a symbol with no name."""
    if type(dim) is not Poly:
        return str(dim)
    terms = []
    for monomial, coefficient in dim.terms.items():
        factors = [_spell_atom(atom) for atom, power in monomial for _ in range(power)]
        if None in factors:
            return None
        number = [str(abs(coefficient))] if abs(coefficient) != 1 or not factors else []
        text = "*".join([*number, *sorted(filter(None, factors))])
        terms.append((not factors, coefficient < 0, text))
    spelt = "".join(f"{'-' if minus else '+'}{text}" for _, minus, text in sorted(terms))
    return spelt.removeprefix("+")


def _spell_atom(atom: _Atom) -> str | None:
    if isinstance(atom, Symbol):
        return atom.name
    parts = [spell(atom.numerator), spell(atom.denominator)]
    if None in parts:
        return None
    words = (
        p if p.replace("_", "").replace(PRIME, "").isalnum() else f"({p})"
        for p in filter(None, parts)
    )
    return f"({'//'.join(words)})"


def _minimum(atom: _Atom) -> int | None:
    if isinstance(atom, Symbol):
        return atom.minimum
    return 0 if is_greater(atom.numerator, -1) and is_greater(atom.denominator, 0) else None


def _terms(dim: Dim) -> _Terms:
    return dim.terms if type(dim) is Poly else {_CONSTANT: dim} if dim else {}


def _normalised(terms: _Terms, symbols: tuple[Symbol, ...] | None = None) -> Dim:
    if 0 in terms.values():
        terms = {monomial: c for monomial, c in terms.items() if c}
    if len(terms) > _MOST_TERMS:
        return unknown_integer()
    return Poly(terms, symbols) if any(terms) else terms.get(_CONSTANT, 0)


def _degree(monomial: _Monomial) -> int:
    degree = 0
    for _, power in monomial:
        degree += power
    return degree


def _combined(left: _Monomial, right: _Monomial, sign: int) -> _Monomial:
    if not right:
        return left
    powers = dict(left)
    for atom, power in right:
        if total := powers.pop(atom, 0) + sign * power:
            powers[atom] = total
    return frozenset(powers.items())


def _divide_by_term(terms: _Terms, monomial: _Monomial, coefficient: int) -> Dim | None:
    divided: _Terms = {}
    for own, own_coefficient in terms.items():
        rest = _combined(own, monomial, -1)
        if own_coefficient % coefficient or any(power < 0 for _, power in rest):
            return None
        divided[rest] = own_coefficient // coefficient
    return _normalised(divided)


def _floor_divide(numerator: Dim, denominator: Dim) -> Dim:
    if denominator == 0:
        return unknown_integer()
    if type(numerator) is not Poly and type(denominator) is not Poly:
        return numerator // denominator
    if denominator == 1:
        return numerator
    if (exact := divide_exactly(numerator, denominator)) is not None:
        return exact
    if type(denominator) is not Poly and denominator > 0:
        # Take out what divides, so that `(n + 2) // 2` and `n // 2 + 1` have one form.
        terms = _terms(numerator)
        whole = _normalised({m: c // denominator for m, c in terms.items()})
        rest = _normalised({m: c % denominator for m, c in terms.items()})
        if type(rest) is not Poly:
            return whole
        numerator, extra = rest, whole
    else:
        extra = 0
    if len(symbols_in(numerator)) > _MOST_TERMS:
        return unknown_integer()
    return from_symbol(Quotient(numerator, denominator)) + extra
