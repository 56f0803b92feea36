"""Parses IPython's dialect, cell by cell. What is Python keeps its line and column."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from torchpit.source.holes import hole_for, hole_statement
from torchpit.source.notebooks import Notebook
from torchpit.source.positions import split_lines
from torchpit.source.repair import Parsed, parse_or_none, parse_with_repair
from torchpit.source.scanning import scan_line

_RUN_THEIR_CODE = {"time", "capture", "prun", "debug", "memit", "px", "snakeviz", "pyinstrument"}
_RUN_NO_CODE_HERE = {
    *("bash", "sh", "shell", "cmd", "sx", "system", "!", "script", "writefile", "file"),
    *("python", "python2", "python3", "pypy", "perl", "ruby", "sql", "bigquery"),
    *("html", "HTML", "javascript", "js", "latex", "markdown", "svg", "SVG"),
}
_RUN_THEIR_CODE_APART = {"timeit", "lprun", "mprun"}
_MAY_REBIND_ANYTHING = {"run", "store", "reset", "reset_selective", "xdel", "load", "paste"}
_NEED_NO_PERCENT = (
    "pip|conda|mamba|uv|cd|ls|ll|pwd|cat|cp|mv|rm|rmdir|mkdir|env|run|time|timeit|matplotlib"
    "|load_ext|reload_ext|autoreload|tensorboard|history|who|whos|reset|store|config"
)
_UNKNOWN = "__torchpit_output__"  # never defined

_CELL_MAGIC = re.compile(r"\s*%%([\w.]+|!)")
_ESCAPED = re.compile(
    r"(?P<indent>[ \t]*)(?:(?P<targets>[\w.,()\[\]'\"* \t]+=)[ \t]*)?"
    r"(?:!|%%?(?P<magic>[^\W\d][\w.]*)(?:[ \t]+--?[\w-]+)*[ \t]*)"
)
_AUTOMAGIC = re.compile(
    rf"(?P<indent>[ \t]*)(?P<targets>)(?P<magic>{_NEED_NO_PERCENT})[ \t]+(?![=(,]|[-+*/]=)(?=\S)"
)
_HELP = re.compile(r"([ \t]*)(?:\?.*|%{0,2}[\w.*\[\]'\"()-]+ ?\?\??\s*(?:#.*)?)")
_PROMPT = re.compile(r"^(?:>>>|\.\.\.)(?: |$)")
_VARIABLE = re.compile(r"^(?:(?:def|class) +(\w+)|([\w, ]+)=(?!=))", re.MULTILINE)


def parse_notebook(notebook: Notebook) -> Parsed:
    """One tree for all cells. A broken cell costs only itself."""
    body, problems = [], []
    for index, first_line in enumerate(notebook.first_lines):
        parsed, shift = _parse_cell(notebook, index)
        shift += first_line - 1
        body += ast.increment_lineno(parsed.tree, shift).body
        problems += [p._replace(line=max(p.line + shift, first_line)) for p in parsed.problems]
    return Parsed(ast.Module(body, []), tuple(problems))


def _parse_cell(notebook: Notebook, index: int) -> tuple[Parsed, int]:
    """The cell's tree, and what to add to its line numbers."""
    source = notebook.cells[index].source
    if tree := parse_or_none(source):
        return Parsed(tree), 0
    earlier = "\n".join(cell.source for cell in notebook.cells[:index])
    code = "\n".join(_as_python(split_lines(source), earlier))
    first = re.search(r"^([ \t]*)[^\s#]", code, re.MULTILINE)
    is_indented = bool(first and first[1])  # IPython removes the indentation of a whole cell
    parsed = parse_with_repair(f"if 1:\n{code}" if is_indented else code)
    body = parsed.tree.body
    wrapper = body[0] if is_indented and body and body[0].lineno == 1 else None
    if isinstance(wrapper, ast.If) and wrapper.body[0].lineno > 1:
        body[:1] = [*wrapper.body, *wrapper.orelse]
    elif is_indented or parsed.is_beyond_repair:
        hole = parse_with_repair(hole_statement(code)).tree
        problems = (p._replace(line=p.line - is_indented) for p in parsed.problems)
        return Parsed(hole, tuple(problems)), 0
    return parsed, -is_indented


def _as_python(lines: list[str], earlier: str) -> Iterator[str]:
    """A line for each line of the cell, or fewer."""
    for row, line in enumerate(lines):
        magic = _CELL_MAGIC.match(line)
        if magic and magic[1] not in _RUN_THEIR_CODE:
            yield _in_place_of_cell(magic[1], "\n".join([line[magic.end() :], *lines[row + 1 :]]))
            return
        if not magic and line.strip() and not line.lstrip().startswith("#"):
            yield from _without_line_magics(lines[row:], earlier)
            return
        yield ""


def _without_line_magics(lines: list[str], earlier: str) -> Iterator[str]:
    if lines[0].startswith(">>>"):
        lines = [_PROMPT.sub("    ", line) for line in lines]
    depth, quote, is_continued, is_in_magic = 0, "", False, False
    for line in lines:
        if is_in_magic:
            code = ""
        elif depth or quote or is_continued:
            code = line
        else:
            code = _plain(line, earlier, lines) or line
        yield code
        is_in_magic = line.endswith("\\") and not code.endswith("\\")
        change, quote, is_continued = scan_line(code, quote)
        depth = max(depth + change, 0)


def _in_place_of_cell(magic: str, body: str) -> str:
    if magic in _RUN_NO_CODE_HERE:
        return ""
    return hole_for(body) if magic in _RUN_THEIR_CODE_APART else hole_statement(body)


def _plain(line: str, earlier: str, cell: list[str]) -> str | None:
    """Python in place of a line that only IPython understands."""
    if asked := _HELP.fullmatch(line):
        return f"{asked[1]}pass"
    found = _ESCAPED.match(line)
    if found is None and (found := _AUTOMAGIC.match(line)) and parse_or_none(line.strip()):
        return None
    if found is None:
        return None
    magic, code = found["magic"], line[found.end() :]
    start = found["indent"] + (found["targets"] or "")
    if magic in _RUN_THEIR_CODE and code:
        lead = start if found["targets"] else f"{start}0;"
        kept = lead.ljust(found.end()) + code
        is_open = scan_line(code, "") != (0, "", False)
        return kept if is_open or parse_or_none(kept.strip()) else start + hole_statement(code)
    if magic in _RUN_THEIR_CODE_APART:
        return start + hole_for(code)
    if magic in _MAY_REBIND_ANYTHING:
        assigned = (" ".join(pair) for pair in _VARIABLE.findall("\n".join([earlier, *cell])))
        names = re.findall(r"\w+", " ".join(assigned))
        return start + hole_statement("\n".join(f"{name} = 0" for name in names))
    return start + (_UNKNOWN if found["targets"] else "pass")
