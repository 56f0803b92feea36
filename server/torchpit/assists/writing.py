"""Writes code in the manner of the file that it goes into."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

from torchpit.edits.descriptions import AddImport, Edit, InsertStatement
from torchpit.edits.fixes import Fix
from torchpit.edits.lines import indent_unit, rows_of
from torchpit.edits.spelling import spelling_of
from torchpit.edits.text import TextEdit
from torchpit.query.symbols import name_of
from torchpit.query.syntax import ancestors, block_of
from torchpit.query.variables import names_bound
from torchpit.source.files import Site, SourceFile

_JUMPS = (ast.Return, ast.Break, ast.Continue)


class Assist(NamedTuple):
    title: str
    describe: Callable[[], Iterable[Edit]]  # called only once the user has picked it

    def resolve(self) -> list[TextEdit] | None:
        return Fix(self.title, tuple(self.describe())).resolve()


class Writer:
    """Collects edits. Code comes to it indented by four spaces, and with double quotes."""

    def __init__(self, at: Site) -> None:
        self._at = at
        self._imports: dict[AddImport, None] = {}
        self._insertions: list[Edit] = []

    @property
    def edits(self) -> list[Edit]:
        return [*self._imports, *self._insertions]

    def spelt(self, dotted: str) -> str:
        code, imports = spelling_of(dotted, self._at)
        self._imports.update(dict.fromkeys(imports))
        return code

    def quoted(self, text: str) -> str:
        """`text` holds no quotes or backslashes."""
        source = self._at.file.text
        singles, doubles = (len(re.findall(rf"(?<![\w{q}]){q}\w", source)) for q in "'\"")
        return f"'{text}'" if singles > doubles else f'"{text}"'

    def insert(self, beside: Site, lines: Iterable[str], *, after: bool = False) -> None:
        unit = indent_unit(beside.file)
        code = re.sub(r"(?m)^(?:    )+", lambda m: unit * (len(m[0]) // 4), "\n".join(lines))
        self._insertions.append(InsertStatement(beside, code, after))

    def add_method(self, sibling: Site, lines: list[str]) -> None:
        """Below another method, and below any comments that trail that one's body."""
        block = block_of(sibling)
        following = block[block.index(sibling) + 1 :]
        if following and stands_alone(following[0]):
            self.insert(following[0], [*lines, ""])
        else:
            self.insert(sibling, ["", *lines], after=True)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def stands_alone(statement: Site) -> bool:
    return rows_of(statement) is not None


def end_of_block(statement: Site, needed: set[str]) -> Site:
    """Its last sibling before any that leaves the block, or assigns to one of these names."""
    block = block_of(statement)
    last = statement
    for sibling in block[block.index(statement) + 1 :]:
        if any(isinstance(node, _JUMPS) for node in ast.walk(sibling.node)):
            break
        if not needed.isdisjoint(names_bound(sibling)):
            break
        last = (
            sibling if not isinstance(sibling.node, ast.Raise) and stands_alone(sibling) else last
        )
    return last


def may_assign_none(statement: Site) -> bool:
    """As in `self.norm = nn.BatchNorm2d(8) if norm else None`, whatever the callers seen pass."""
    value = getattr(statement.node, "value", None)
    arms = [value.body, value.orelse] if isinstance(value, ast.IfExp) else []
    return isinstance(value, ast.BoolOp) or not all(isinstance(arm, ast.Call) for arm in arms)


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def attribute_names(method: Site, files: Iterable[SourceFile]) -> set[str]:
    """What a new attribute must not be called: a word in a related class, or outside classes."""
    statements = [Site(file, node) for file in files for node in file.tree.body]
    families = {
        site: {site.node.name, *(ast.unparse(base).rpartition(".")[2] for base in site.node.bases)}
        for site in statements
        if isinstance(site.node, ast.ClassDef)
    }
    defined = {name_of(site) for site in families}
    related = {name_of(site) for site in ancestors(method)}
    while (
        more := {n for own in families.values() if own & related for n in own & defined} - related
    ):
        related |= more
    kept = [site for site in families if name_of(site) in related]
    kept += [site for site in statements if site not in families and site.file is method.file]
    return words_in(" ".join(site.text for site in kept))


def free_name(wishes: Iterable[str], taken: set[str]) -> str:
    def candidates() -> Iterator[str]:
        yield from (listed := list(wishes))
        yield from (f"{listed[0]}_{number}" for number in count(2))

    return next(name for name in candidates() if name not in taken)
