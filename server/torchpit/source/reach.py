"""Notes which function bodies an analysis looks at, so that an edit of another one costs nothing.

The body of each outermost function is a `Body`, a list that tells the current `Reach` when it is
read. So the interpreter, the queries and `ast.walk` need do nothing. Two things do:

- A search for a name notes that name with `note_search`, as it would find it in any body that
  gains it. Its index is built under `indexing`, or that would count as reading every body.
- A cache that outlives an analysis hides the reading from the next one. It calls `note_search` or
  `note_reading` each time that it is asked.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

_Function = ast.FunctionDef | ast.AsyncFunctionDef
BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")  # the fields that hold statements


class Reach:
    """It holds for as long as the trees do, as it knows a body by its `id`."""

    def __init__(self) -> None:
        self.bodies: set[int] = set()
        # The words, by file and by the statement or module that was searched.
        self.searches: dict[tuple[Path, ast.AST | None], set[str]] = {}

    @staticmethod
    def of(several: Iterable[Reach]) -> Reach:
        whole = Reach()
        for one in several:
            whole.take_in(one)
        return whole

    def take_in(self, other: Reach) -> None:
        self.bodies |= other.bodies
        for place, words in other.searches.items():
            self.searches.setdefault(place, set()).update(words)


_current: ContextVar[Reach | None] = ContextVar("reach", default=None)


@contextmanager
def noting(reach: Reach | None) -> Iterator[None]:
    token = _current.set(reach)
    try:
        yield
    finally:
        _current.reset(token)


def indexing() -> AbstractContextManager[None]:
    return noting(None)


def note_search(path: Path, root: ast.AST | None, words: Iterable[str]) -> None:
    """In `root`, or with none in the whole file. The empty word is in every body."""
    reach = _current.get()
    if reach is not None and (root is None or hasattr(root, "body")):
        reach.searches.setdefault((path, root), set()).update(words)


def note_all(other: Reach) -> None:
    if (reach := _current.get()) is not None:
        reach.take_in(other)


def note_reading(path: Path, root: ast.AST | None) -> None:
    note_search(path, root, ("",))


def _noted(method: Callable[..., Any]) -> Any:
    def read(body: Body, *arguments: object) -> object:
        if (reach := _current.get()) is not None:
            reach.bodies.add(id(body))
        return method(body, *arguments)

    return read


class Body(list[ast.stmt]):
    __slots__ = ()
    __iter__, __reversed__ = _noted(list.__iter__), _noted(list.__reversed__)
    __getitem__, __len__ = _noted(list.__getitem__), _noted(list.__len__)
    __add__, copy = _noted(list.__add__), _noted(list.copy)


def outermost_functions(node: ast.AST) -> Iterator[_Function]:
    """With methods, in the order of the source."""
    for name in BLOCKS:
        for inner in getattr(node, name, ()):
            if isinstance(inner, _Function):
                yield inner
            elif hasattr(inner, "body") or hasattr(inner, "cases"):
                yield from outermost_functions(inner)


def watch_bodies(tree: ast.Module) -> None:
    for function in outermost_functions(tree):
        function.body = Body(function.body)
