"""Where a function can end without a `return`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal, NamedTuple

from torchpit.source.files import Site


class OpenEnd(NamedTuple):
    site: Site  # the last statement that runs
    kind: Literal["handler", "missing branch", "plain"]


def open_ends(function: Site) -> list[OpenEnd]:
    file, node = function

    def within(body: list[ast.stmt], is_handler: bool) -> Iterator[OpenEnd]:
        last = body[-1]
        if isinstance(last, ast.Try):
            for handler in last.handlers:
                yield from within(handler.body, True)
            yield from within(last.orelse or last.body, is_handler)
        elif isinstance(last, ast.If):
            yield from within(last.body, is_handler)
            if last.orelse:
                yield from within(last.orelse, is_handler)
            else:
                yield OpenEnd(Site(file, last), "handler" if is_handler else "missing branch")
        elif isinstance(last, ast.With):
            yield from within(last.body, is_handler)
        elif not isinstance(last, ast.Return | ast.Raise):
            yield OpenEnd(Site(file, last), "handler" if is_handler else "plain")

    return list(within(node.body, False)) if isinstance(node, ast.FunctionDef) else []


def returned_by(statement: Site) -> Site | None:
    file, node = statement
    return Site(file, node.value) if isinstance(node, ast.Return) and node.value else None


def parameter_names(function: Site) -> list[str]:
    node = function.node
    if not isinstance(node, ast.FunctionDef):
        return []
    return [parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)]
