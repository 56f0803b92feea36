"""Fills in a `Replace`, adding parentheses only where the meaning would change without them."""

from __future__ import annotations

import ast
import re

from torchpit.edits.descriptions import Replace
from torchpit.query.syntax import statement_of
from torchpit.source.repair import parse_or_none

_PLACEHOLDER = re.compile(r"\{(\d+)\}")


def filled_template(edit: Replace) -> str:
    texts = [f"({part.text})" for part in edit.parts]

    def fill() -> str:
        return _PLACEHOLDER.sub(lambda found: texts[int(found[1])], edit.template)

    meaning = _meaning(fill())
    for index, part in enumerate(edit.parts):
        texts[index] = part.text
        if _meaning(fill()) != meaning:
            texts[index] = f"({part.text})"
    code = fill()
    if isinstance(edit.site.node, ast.stmt | ast.keyword):
        return code
    return code if _in_statement(edit, code) == _in_statement(edit, f"({code})") else f"({code})"


def _in_statement(edit: Replace, code: str) -> str | None:
    lines, (_, start, end) = edit.site.file.lines, statement_of(edit.site).span
    span = edit.site.span
    indent = re.sub(r"\S", " ", lines.line(start.line)[: start.column])
    text = lines.between(start, span.start) + code + lines.between(span.end, end)
    text = re.sub(r"^elif\b", "if  ", text)
    return _meaning(f"if 1:\n{indent}{text}" if indent else text)


def _meaning(code: str) -> str | None:
    tree = parse_or_none(code)
    return None if tree is None else ast.dump(tree)
