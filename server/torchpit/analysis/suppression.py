"""Reads and writes `# torchpit: ignore[…]` comments."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from torchpit.edits.text import TextEdit
from torchpit.source.files import SourceFile
from torchpit.source.positions import Position, Span

_DIRECTIVE = re.compile(r"#\s*torchpit:\s*ignore(?P<file>-file)?\s*\[(?P<names>[^\]#]*)\]")
# Not `tokenize`: it gives up at the first half-typed line.
_TOKEN = re.compile(
    r"""
      \#[^\r\n]*
    | \"\"\"(?:\\.|[^\\])*?\"\"\"
    | '''(?:\\.|[^\\])*?'''
    | "(?:\\\r\n|\\.|[^"\\\r\n])*"?
    | '(?:\\\r\n|\\.|[^'\\\r\n])*'?
    | \\(?:\r\n|\r|\n)
    """,
    re.VERBOSE | re.DOTALL,
)


class _Directive(NamedTuple):
    names: frozenset[str]
    end_of_names: Position


@dataclass
class _Comments:
    for_file: set[str] = field(default_factory=set)
    by_line: dict[int, list[_Directive]] = field(default_factory=dict)
    continued_lines: set[int] = field(default_factory=set)  # end in a string or a backslash

    def line_for(self, line: int) -> int:
        """The first line, from `line` on, at whose end a comment can stand."""
        while line in self.continued_lines:
            line += 1
        return line


def is_suppressed(file: SourceFile, rule: str, span: Span) -> bool:
    if "torchpit:" not in file.text:
        return False
    return rule in _comments(file).for_file or any(
        rule in directive.names for directive in _directives_over(file, span)
    )


def suppression_edit(file: SourceFile, rule: str, span: Span) -> TextEdit:
    """The edit after which `is_suppressed` holds."""
    for names, end in _directives_over(file, span):
        return TextEdit(Span(file.path, end, end), f", {rule}" if names else rule)
    line = _comments(file).line_for(span.start.line)
    text = file.lines.line(line)
    trailing_space = Span(file.path, Position(line, len(text.rstrip())), Position(line, len(text)))
    return TextEdit(trailing_space, f"  # torchpit: ignore[{rule}]")


def statement_lines(file: SourceFile, span: Span) -> tuple[int, int]:
    """The first and last line of the simple statement around `span`, or else of `span` itself."""
    statement = file.statement_at(span.start.line)
    if statement is None or isinstance(statement, ast.Match) or hasattr(statement, "body"):
        return span.start.line, span.end.line
    return statement.lineno, max(statement.end_lineno or 0, span.end.line)


def _directives_over(file: SourceFile, span: Span) -> list[_Directive]:
    comments = _comments(file)
    lines = [*range(span.start.line, span.end.line + 1), *statement_lines(file, span)]
    return [found for line in lines for found in comments.by_line.get(comments.line_for(line), ())]


@lru_cache(maxsize=64)
def _comments(file: SourceFile) -> _Comments:
    comments = _Comments()
    position = file.lines.position
    for token in _TOKEN.finditer(file.text):
        if not token[0].startswith("#"):
            first, last = position(token.start()).line, position(token.end()).line
            comments.continued_lines.update(range(first, last))
            continue
        for match in _DIRECTIVE.finditer(file.text, token.start(), token.end()):
            names = frozenset(match["names"].replace(",", " ").split())
            if match["file"]:
                comments.for_file |= names
            else:
                end = position(match.start("names") + len(match["names"].rstrip(", \t")))
                comments.by_line.setdefault(end.line, []).append(_Directive(names, end))
    return comments
