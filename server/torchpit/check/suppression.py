"""Reads and writes `# torchpit: ignore[…]` comments."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from torchpit.edits.comments import TOKEN
from torchpit.edits.text import TextEdit
from torchpit.source.files import SourceFile
from torchpit.source.positions import Position, Span

_DIRECTIVE = re.compile(r"#\s*torchpit:\s*ignore(?P<file>-file)?\s*\[(?P<names>[^\]#]*)\]")
# Outside quotes, a config's text may have any apostrophe, and a `#` that follows no space.
_CONFIG_TOKEN = re.compile(r"""(?<!\S)#[^\r\n]*|(?<![^\s\[{,=])("[^"\r\n]*"|'[^'\r\n]*')""")
_NAME = re.compile(r"[^\s,]+")


class Mention(NamedTuple):
    """One rule's name in a comment."""

    name: str
    span: Span
    is_for_file: bool


class _Directive(NamedTuple):
    mentions: list[Mention]
    span: Span
    end_of_names: Position


@dataclass
class _Comments:
    for_file: list[_Directive] = field(default_factory=list)
    by_line: dict[int, list[_Directive]] = field(default_factory=dict)
    continued_lines: set[int] = field(default_factory=set)  # end in a string or a backslash

    def line_for(self, line: int) -> int:
        """The first line, from `line` on, at whose end a comment can stand."""
        while line in self.continued_lines:
            line += 1
        return line

    def directives(self) -> list[_Directive]:
        return [*self.for_file, *(one for on_line in self.by_line.values() for one in on_line)]


def is_suppressed(file: SourceFile, rule: str, span: Span) -> bool:
    return bool(mentions_over(file, rule, span))


def mentions_over(file: SourceFile, rule: str, span: Span) -> list[Mention]:
    """Those that suppress a finding."""
    if "torchpit:" not in file.text:
        return []
    directives = [*_comments(file).for_file, *_directives_over(file, span)]
    return [mention for one in directives for mention in one.mentions if mention.name == rule]


def mentions_in(file: SourceFile) -> list[Mention]:
    directives = _comments(file).directives() if "torchpit:" in file.text else []
    return [mention for directive in directives for mention in directive.mentions]


def suppression_edits(file: SourceFile, findings: Iterable[tuple[str, Span]]) -> list[TextEdit]:
    """The edits after which `is_suppressed` holds. Findings on one line share a comment."""
    names: dict[tuple[Span, str], dict[str, None]] = {}
    for rule, span in findings if file.path.suffix.lower() != ".json" else ():  # it has no comments
        names.setdefault(_room_for_names(file, span), {})[rule] = None
    return [TextEdit(at, form.format(", ".join(rules))) for (at, form), rules in names.items()]


def removal_of(file: SourceFile, mention: Mention) -> Span:
    """What to delete: the name with its comma, or else the directive. Other remarks stay."""
    mentions, span, _ = next(d for d in _comments(file).directives() if mention in d.mentions)
    index = mentions.index(mention)
    if index:
        return mention.span._replace(start=mentions[index - 1].span.end)
    if len(mentions) > 1:
        return mention.span._replace(end=mentions[1].span.start)
    row = span.start.line
    text = file.lines.line(row)
    before, after = text[: span.start.column], text[span.end.column :]
    if after.lstrip().startswith("#"):
        return span._replace(end=Position(row, len(text) - len(after.lstrip())))
    if after.strip():
        return span._replace(start=Position(row, span.start.column + 1))
    if before.strip():
        return Span(file.path, Position(row, len(before.rstrip())), Position(row, len(text)))
    return Span(file.path, Position(row, 0), Position(row + 1, 0))


def statement_lines(file: SourceFile, span: Span) -> tuple[int, int]:
    """The first and last line of the simple statement around `span`, or else of `span` itself."""
    statement = None if file.is_config else file.statement_at(span.start.line)
    if statement is None or isinstance(statement, ast.Match) or hasattr(statement, "body"):
        return span.start.line, span.end.line
    return statement.lineno, max(statement.end_lineno or 0, span.end.line)


def _room_for_names(file: SourceFile, span: Span) -> tuple[Span, str]:
    """Where they go, and the text around them."""
    for mentions, _, end in _directives_over(file, span):
        return Span(file.path, end, end), ", {}" if mentions else "{}"
    line = _comments(file).line_for(span.start.line)
    text = file.lines.line(line)
    trailing_space = Span(file.path, Position(line, len(text.rstrip())), Position(line, len(text)))
    return trailing_space, "  # torchpit: ignore[{}]"


def _directives_over(file: SourceFile, span: Span) -> list[_Directive]:
    comments = _comments(file)
    lines = [*range(span.start.line, span.end.line + 1), *statement_lines(file, span)]
    return [found for line in lines for found in comments.by_line.get(comments.line_for(line), ())]


@lru_cache(maxsize=64)
def _comments(file: SourceFile) -> _Comments:
    comments = _Comments()
    position = file.lines.position
    for token in (_CONFIG_TOKEN if file.is_config else TOKEN).finditer(file.text):
        if not token[0].startswith("#"):
            first, last = position(token.start()).line, position(token.end()).line
            comments.continued_lines.update(range(first, last))
            continue
        for match in _DIRECTIVE.finditer(file.text, token.start(), token.end()):
            directive = _directive(file, match)
            if match["file"]:
                comments.for_file.append(directive)
            else:
                comments.by_line.setdefault(directive.span.start.line, []).append(directive)
    return comments


def _directive(file: SourceFile, match: re.Match[str]) -> _Directive:
    def span_of(found: re.Match[str]) -> Span:
        return Span(file.path, *map(file.lines.position, found.span()))

    names = _NAME.finditer(file.text, *match.span("names"))
    mentions = [Mention(name[0], span_of(name), bool(match["file"])) for name in names]
    end = mentions[-1].span.end if mentions else file.lines.position(match.start("names"))
    return _Directive(mentions, span_of(match), end)
