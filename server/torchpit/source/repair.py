"""Parses half-typed files by replacing each broken statement with a hole.

A hole is a call of `HOLE` on the names that the statement mentioned, assigned to what it seemed
to assign. Every other statement keeps its line and column.
"""

from __future__ import annotations

import ast
import keyword
import re
import warnings
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from torchpit.source.positions import split_lines

HOLE = "__torchpit_hole__"
_MOST_HOLES = 25
_NAME = re.compile(r"(?<![.\w])[^\W\d]\w*")
_DOTTED_NAME = re.compile(r"(?<![.\w])[^\W\d][\w.]*")
_ASSIGNED = re.compile(
    r"^([\w .,\t]+)(?::[^=\n]*|\[[^=\n]*\] *)?[-+*/@|&%]{0,2}=(?!=)"
    r"|^[ \t]*(?:for|import|from[ \w.]* import)\b((?:(?! in\b)[\w ,()])*)|\bas +(\w+)",
    re.MULTILINE,
)
_TOKEN = re.compile(
    r"""\#.*|\"\"\"|'''|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|[(\[{]|[)\]}]|\\$""",
)


class SyntaxProblem(NamedTuple):
    line: int
    message: str


class Parsed(NamedTuple):
    tree: ast.Module  # empty if the file is beyond repair
    problems: tuple[SyntaxProblem, ...] = ()
    is_beyond_repair: bool = False


def parse_with_repair(text: str) -> Parsed:
    # Some editors send the BOM. A form feed is as wide, and Python skips it.
    outcome = _parse(text.replace("\ufeff", "\f\f\f", 1) if text.startswith("\ufeff") else text)
    lines = split_lines(text.removeprefix("\ufeff")) if isinstance(outcome, SyntaxProblem) else []
    problems: list[SyntaxProblem] = []
    while isinstance(outcome, SyntaxProblem):
        problems.append(outcome)
        repaired = _repair_one(lines, outcome) if len(problems) <= _MOST_HOLES else None
        if repaired is None:
            return Parsed(ast.Module([], []), tuple(problems), is_beyond_repair=True)
        lines, outcome = repaired
    return Parsed(outcome, tuple(problems))


def parse_or_none(text: str) -> ast.Module | None:
    outcome = _parse(text)
    return outcome if isinstance(outcome, ast.Module) else None


def _parse(text: str) -> ast.Module | SyntaxProblem:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as the one for "\d"
            return ast.parse(text)
    except SyntaxError as error:
        return SyntaxProblem(error.lineno or 0, error.msg)
    except (RecursionError, MemoryError):
        return SyntaxProblem(0, "an expression is nested too deeply")
    except ValueError as error:  # NUL bytes, lone surrogates
        return SyntaxProblem(0, str(error))


def _repair_one(
    lines: list[str], problem: SyntaxProblem
) -> tuple[list[str], ast.Module | SyntaxProblem] | None:
    """The first repair after which the file parses, or else the first that makes progress."""
    if not problem.line:
        return None
    progress = None
    for extent, replacement in _candidates(lines, problem):
        attempt = [*lines]
        attempt[extent.start : extent.stop] = [replacement, *[""] * (len(extent) - 1)]
        if attempt == lines:
            continue
        outcome = _parse("\n".join(attempt))
        if isinstance(outcome, ast.Module):
            return attempt, outcome
        # The tokenizer's errors come first, so another broken statement may lie above this one.
        moved_on = outcome.line > max(extent.stop, problem.line) or outcome.line < extent.start
        if progress is None and moved_on and "unexpected indent" not in outcome.message:
            progress = attempt, outcome
    return progress


def _candidates(lines: list[str], problem: SyntaxProblem) -> Iterator[tuple[range, str]]:
    statements = _statements(lines)
    before = [index for index, extent in enumerate(statements) if extent.start < problem.line]
    if before and "unexpected indent" in problem.message:  # its header is gone
        yield from _orphaned_block(lines, statements, before[-1])
    if "expected 'except'" in problem.message:
        for extent in (statements[index] for index in reversed(before)):
            if re.match(r"\s*try\s*:", lines[extent.start]):
                yield extent[:1], lines[extent.start].replace("try", "if 1", 1)
    # Python often notices a mistake only in the statement after it.
    for index in before[:-3:-1]:
        extent = statements[index]
        text = "\n".join(lines[extent.start : extent.stop])
        indent = _indent(text)
        yield extent, indent + hole_statement(text)
        yield extent, indent + _header(text)
        yield extent, f"{indent}{_header(text)} pass"
        if len(extent) > 1:  # an open bracket in a header swallows the body
            yield extent[:1], indent + _header(lines[extent.start])
        for neighbour in statements[max(index - 1, 0) : index + 2]:
            if (other := _indent(lines[neighbour.start])) != indent:
                yield extent, other + hole_statement(text)
        stop = extent.stop
        for following in statements[index + 1 :]:
            if len(_indent(lines[following.start])) <= len(indent):
                break
            stop = following.stop
        if stop > extent.stop:
            yield (
                range(extent.start, stop),
                indent + hole_statement("\n".join(lines[extent.start : stop])),
            )


def _orphaned_block(
    lines: list[str], statements: list[range], index: int
) -> Iterator[tuple[range, str]]:
    outer = _indent(lines[statements[index - 1].start]) if index else ""
    block = [*takewhile(lambda s: len(_indent(lines[s.start])) > len(outer), statements[index:])]
    if len(block) > 1:
        rows = range(block[0].start, block[-1].stop)
        yield rows, outer + hole_statement("\n".join(lines[rows.start : rows.stop]))


def _statements(lines: list[str]) -> list[range]:
    """The rows of each statement or header. An open bracket ends where the indentation does."""
    found: list[range] = []
    depth, quote, continued = 0, "", False
    for row, line in enumerate(lines):
        stripped = line.lstrip()
        if not quote and (not stripped or stripped.startswith("#")):
            continue
        is_inside = depth > 0 and (
            stripped[:1] in ")]}" or len(_indent(line)) > len(_indent(lines[found[-1].start]))
        )
        if quote or continued or is_inside:
            found[-1] = range(found[-1].start, row + 1)
        else:
            found.append(range(row, row + 1))
            depth = 0
        change, quote, continued = scan_line(line, quote)
        depth = max(depth + change, 0)
    return found


def scan_line(line: str, quote: str) -> tuple[int, str, bool]:
    """The change in bracket depth, the open triple quote, and whether a backslash ends the line."""
    depth, at = 0, 0
    while True:
        if quote:
            closing = line.find(quote, at)
            if closing < 0:
                return depth, quote, False
            quote, at = "", closing + 3
        match = _TOKEN.search(line, at)
        if match is None or match[0] == "\\":
            return depth, "", match is not None
        token, at = match[0], match.end()
        if token in ('"""', "'''"):
            quote = token
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _names(text: str) -> list[str]:
    return [name for name in dict.fromkeys(_NAME.findall(text)) if _is_name(name)]


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word) and word != HOLE


def hole_for(text: str) -> str:
    return f"{HOLE}({', '.join(_names(text))})"


def _targets(text: str) -> list[str]:
    """The variables and attributes that the text seems to assign."""
    parts = (part for match in _ASSIGNED.findall(text) for part in match)
    names = dict.fromkeys(name for part in parts for name in _DOTTED_NAME.findall(part))
    return [name for name in names if all(map(_is_name, name.split(".")))]


def hole_statement(text: str) -> str:
    if re.match(r"\s*return\b", text):
        return f"return {hole_for(text)}"
    targets = ", ".join(_targets(text))
    return f"{targets} = {hole_for(text)}" if targets else hole_for(text)


def _header(text: str) -> str:
    """A header that keeps the body below a broken one."""
    word = re.match(r"\s*(?:async\s+)?(\w*)", text)
    first = word[1] if word else ""
    name, *others = _names(text) or ["_"]
    if first == "def":
        return f"def {name}({', '.join(others)}):"
    if first == "class":
        return f"class {name}({hole_for(' '.join(others))}):"
    targets = ", ".join(_targets(text) or ["_"])
    if first == "for":
        return f"for {targets} in {hole_for(text)}:"
    if first == "with":
        return f"with {hole_for(text)} as ({targets}):"
    if first in ("try", "else", "finally"):
        return f"{first}:"
    return f"{first if first in ('elif', 'except') else 'if'} {hole_for(text)}:"
