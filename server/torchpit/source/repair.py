"""Parses half-typed files by replacing each broken statement with a hole.

Every other statement keeps its line and column. Repairs are tried on one top-level block at a time,
so that a long file costs little more than two parses.
"""

from __future__ import annotations

import ast
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from torchpit.source.holes import hole_header, hole_statement
from torchpit.source.positions import split_lines
from torchpit.source.scanning import (
    indentation,
    statement_rows,
    top_level_blocks,
    unclosed_string,
)

_MOST_HOLES = 25
_MOST_CHARACTERS_TRIED = 5_000_000  # in all attempts at one file
_TOO_DEEP = "an expression is nested too deeply"


class SyntaxProblem(NamedTuple):
    line: int
    message: str


class Parsed(NamedTuple):
    tree: ast.Module  # empty if the file is beyond repair
    problems: tuple[SyntaxProblem, ...] = ()
    is_beyond_repair: bool = False


def parse_with_repair(text: str) -> Parsed:
    # Some editors send the BOM. A form feed is as wide, and Python skips it.
    text = text.replace("\ufeff", "\f\f\f", 1) if text.startswith("\ufeff") else text
    outcome = _parse(text)
    return Parsed(outcome) if isinstance(outcome, ast.Module) else _Repair(text).run(outcome)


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
        return SyntaxProblem(0, _TOO_DEEP)
    except ValueError as error:  # NUL bytes, lone surrogates
        return SyntaxProblem(0, str(error))


class _Repair:
    def __init__(self, text: str) -> None:
        self._lines = split_lines(text)
        self._starts = [*top_level_blocks(self._lines), len(self._lines)]
        self._problems: list[SyntaxProblem] = []
        self._characters_left = _MOST_CHARACTERS_TRIED
        self._blocks_lost = 0

    def run(self, problem: SyntaxProblem) -> Parsed:
        blocks = range(len(self._starts) - 1)
        body = self._narrow_down(blocks, problem)
        if len(self._problems) > _MOST_HOLES or self._blocks_lost == len(blocks):
            return Parsed(ast.Module([], []), tuple(self._problems), is_beyond_repair=True)
        return Parsed(ast.Module(body, []), tuple(self._problems))

    def _statements_in(self, blocks: range) -> list[ast.stmt]:
        if not blocks or len(self._problems) > _MOST_HOLES:
            return []
        start, stop = self._starts[blocks.start], self._starts[blocks.stop]
        outcome = _parse("\n" * start + "\n".join(self._lines[start:stop]))
        if isinstance(outcome, ast.Module):
            return outcome.body
        return self._narrow_down(blocks, outcome)

    def _narrow_down(self, blocks: range, problem: SyntaxProblem) -> list[ast.stmt]:
        at = bisect_right(self._starts, problem.line - 1) - 1 - blocks.start
        at = min(max(at, 0), len(blocks) - 1)
        if len(blocks) > 1 and (not problem.line or "triple-quoted" in problem.message):
            halves = blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :]  # the line says nothing
            return [statement for half in halves for statement in self._statements_in(half)]
        above = self._statements_in(blocks[:at])
        return [*above, *self._mended(blocks[at]), *self._statements_in(blocks[at + 1 :])]

    def _mended(self, block: int) -> list[ast.stmt]:
        start, stop = self._starts[block : block + 2]
        lines, earlier = [*[""] * start, *self._lines[start:stop]], len(self._problems)
        outcome = _parse("\n".join(lines))
        while isinstance(outcome, SyntaxProblem) and len(self._problems) <= _MOST_HOLES:
            problem = _placed(outcome, lines)
            self._problems.append(problem)
            if (repaired := self._repair_one(lines, problem)) is None:
                del self._problems[earlier + 1 :]
                return self._lost(start, self._problems[earlier].line - 1, stop)
            lines, outcome = repaired
        return outcome.body if isinstance(outcome, ast.Module) else []

    def _lost(self, start: int, broken: int, stop: int) -> list[ast.stmt]:
        """One hole for the rest of a block, from the top-level statement with the row `broken`."""
        tops = (
            row for row in range(min(broken, stop - 1), start, -1) if self._lines[row][:1].isalpha()
        )
        top = next(tops, start)
        above = parse_or_none("\n" * start + "\n".join(self._lines[start:top]))
        kept, start = (above.body, top) if above and above.body else ([], start)
        self._blocks_lost += not kept
        text = "\n".join(self._lines[start:stop])
        defined = re.findall(r"^(?:def|class) +(\w+)", text, re.MULTILINE)
        code = hole_statement("\n".join([*(f"{name} =" for name in defined), text]))
        tree = parse_or_none("\n" * start + code)
        return [*kept, *(tree.body if tree else [])]

    def _repair_one(
        self, lines: list[str], problem: SyntaxProblem
    ) -> tuple[list[str], ast.Module | SyntaxProblem] | None:
        """The first repair after which the block parses, or else the first that makes progress."""
        progress = None
        for extent, replacement in _candidates(lines, problem):
            attempt = [*lines]
            attempt[extent.start : extent.stop] = [replacement, *[""] * (len(extent) - 1)]
            if attempt == lines:
                continue
            text = "\n".join(attempt)
            if self._characters_left < 0:
                return None
            self._characters_left -= len(text.lstrip("\n"))
            outcome = _parse(text)
            if isinstance(outcome, ast.Module):
                return attempt, outcome
            # The tokenizer's errors come first, so another broken statement may lie above this one.
            line = _placed(outcome, attempt).line
            moved_on = line > max(extent.stop, problem.line) or line <= extent.start
            if progress is None and moved_on and "unexpected indent" not in outcome.message:
                progress = attempt, outcome
        return progress


def _placed(problem: SyntaxProblem, lines: list[str]) -> SyntaxProblem:
    """Python gives some problems no line, and blames a later string for one that is not closed."""
    if (row := unclosed_string(lines)) is not None:
        return SyntaxProblem(row + 1, "unterminated triple-quoted string literal")
    if problem.line:
        return problem
    if problem.message == _TOO_DEEP:
        longest = max(statement_rows(lines), key=lambda rows: sum(len(lines[r]) for r in rows))
        return problem._replace(line=longest.start + 1)
    odd = (row for row, line in enumerate(lines) if re.search(r"[\0\ud800-\udfff]", line))
    return problem._replace(line=next(odd, len(lines) - 1) + 1)


def _candidates(lines: list[str], problem: SyntaxProblem) -> Iterator[tuple[range, str]]:
    if "triple-quoted" in problem.message:
        line = lines[problem.line - 1]
        code = re.split("\"\"\"|'''", line)[0].rstrip(" \trRfFuU")
        stand_in = hole_statement(code) if code.strip() else "pass"  # a docstring hides nothing
        yield range(problem.line - 1, problem.line), indentation(line) + stand_in
    statements = statement_rows(lines)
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
        indent = indentation(text)
        yield extent, indent + hole_statement(text)
        yield extent, indent + hole_header(text)
        yield extent, f"{indent}{hole_header(text)} pass"
        if len(extent) > 1:  # an open bracket in a header swallows the body
            yield extent[:1], indent + hole_header(lines[extent.start])
        for neighbour in statements[max(index - 1, 0) : index + 2]:
            if (other := indentation(lines[neighbour.start])) != indent:
                yield extent, other + hole_statement(text)
        stop = extent.stop
        for following in statements[index + 1 :]:
            if len(indentation(lines[following.start])) <= len(indent):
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
    outer = indentation(lines[statements[index - 1].start]) if index else ""
    block = [
        *takewhile(lambda s: len(indentation(lines[s.start])) > len(outer), statements[index:])
    ]
    if len(block) > 1:
        rows = range(block[0].start, block[-1].stop)
        yield rows, outer + hole_statement("\n".join(lines[rows.start : rows.stop]))
