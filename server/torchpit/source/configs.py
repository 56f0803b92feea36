"""Reads YAML, JSON and TOML into the syntax tree of one Python literal, with its positions.

A value in a config is then a `Site` like any other, which a finding can mark and a fix can replace.
No object is built: what has a tag, or is a date, becomes a bare name, which stands for any value.
"""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from torchpit.source.positions import LineTable
from torchpit.source.repair import Parsed, SyntaxProblem
from torchpit.source.toml import parse_toml

if TYPE_CHECKING:
    import yaml

N = TypeVar("N", bound=ast.expr | ast.stmt)

UNQUOTED = "unquoted"  # the `kind` of a YAML string that another loader may read as a number
_LONGEST_CONFIG = 200_000
_MOST_VALUES = 10_000  # with each alias spelt out
_DEEPEST_NESTING = 40
_TAG = "tag:yaml.org,2002:"
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*"|[^\s,:\[\]{}"]+)(\s*:)?')
_TOML_TOKEN = re.compile(
    r"""\#[^\n]* | [\n=,\[\]{}]
    | \"\"\"(?:\\.|[^\\])*?\"{3,5} | '''.*?'{3,5} | "(?:\\.|[^"\\])*" | '[^']*'
    | \d{4}-\d\d-\d\d\ \d\d:[^\s,\]}\#]* | [^\s=,\[\]{}\#"']+""",
    re.VERBOSE | re.DOTALL,
)


class _Refused(Exception):
    def __init__(self, reason: str, line: int = 1) -> None:
        self.problem = SyntaxProblem(line, reason)


def parse_config(suffix: str, text: str) -> Parsed:
    """One statement, or else a problem: half of a config would give wrong values."""
    builder = _Builder(text)
    try:
        if len(text) > _LONGEST_CONFIG:
            raise _Refused(f"it has over {_LONGEST_CONFIG:,} characters")
        if suffix == ".json":
            value = builder.from_data(json.loads, _json_scalars)
        elif suffix == ".toml":
            value = builder.from_data(parse_toml, _toml_scalars)
        else:
            value = builder.from_yaml()
        return Parsed(ast.Module([builder.at(ast.Expr(value), 0, len(text))], []))
    except _Refused as refusal:
        problem = refusal.problem
    except RecursionError:
        problem = SyntaxProblem(1, "it is nested too deeply")
    except ValueError as error:
        line = re.search(r"line (\d+)", str(error))
        problem = SyntaxProblem(int(line[1]) if line else 1, f"it does not parse ({error})")
    return Parsed(ast.Module([], []), (problem,), is_beyond_repair=True)


def _json_scalars(text: str) -> Iterator[tuple[int, int]]:
    return (token.span(1) for token in _JSON_TOKEN.finditer(text) if not token[2])


def _toml_scalars(text: str) -> Iterator[tuple[int, int]]:
    brackets: list[str] = []  # of arrays and inline tables, but not of headers
    is_value = False
    for token in _TOML_TOKEN.finditer(text):
        first = token[0][0]
        if first == "=" or (first == "," and brackets[-1:] == ["["]):
            is_value = True
        elif first in "[{" and is_value:
            brackets.append(first)
            is_value = first == "["
        elif first in "]}" and brackets:
            brackets.pop()
            is_value = False
        elif is_value and first not in "#\n":
            yield token.span()
            is_value = False


class _Builder:
    def __init__(self, text: str) -> None:
        self._text, self._lines = text, LineTable(text)
        self._count = 0
        self._scalars: dict[yaml.Node, ast.expr] = {}  # an alias is the very node of its anchor

    def at(self, node: N, start: int, end: int) -> N:
        first, last = self._lines.position(start), self._lines.position(end)
        node.lineno, node.col_offset = first.line, self._lines.to_units(first, "utf-8")
        node.end_lineno, node.end_col_offset = last.line, self._lines.to_units(last, "utf-8")
        return node

    def _count_value(self, depth: int) -> None:
        self._count += 1
        if self._count > _MOST_VALUES:
            raise _Refused(f"it has over {_MOST_VALUES:,} values")
        if depth > _DEEPEST_NESTING:
            raise RecursionError

    def _scalar(self, value: object, start: int, end: int, kind: str | None = None) -> ast.expr:
        if value is None or isinstance(value, str | float | int):
            if not isinstance(value, int) or value.bit_length() <= 128:
                return self.at(ast.Constant(value, kind), start, end)
        return self.at(ast.Name("_", ast.Load()), start, end)

    def from_data(
        self, parse: Callable[[str], Any], scalars: Callable[[str], Iterator[tuple[int, int]]]
    ) -> ast.expr:
        """These parsers keep no positions, so a second text has each scalar's number for it."""
        text = re.sub("^\ufeff", " ", self._text)
        data, spans = parse(text), list(scalars(text))
        ends = [0, *(end for _, end in spans)]
        numbered = "".join(f"{text[ends[i] : start]}{i}" for i, (start, _) in enumerate(spans))

        def build(value: Any, number: Any, depth: int) -> ast.expr:
            self._count_value(depth)
            if isinstance(value, dict):
                values = [build(value[key], number[key], depth + 1) for key in value]
                keys = map(ast.copy_location, map(ast.Constant, value), values)
                return self.at(ast.Dict([*keys], values), 0, 0)
            if isinstance(value, list):
                items = [build(*pair, depth + 1) for pair in zip(value, number, strict=True)]
                return self.at(ast.List(items, ast.Load()), 0, 0)
            return self._scalar(value, *spans[number])

        return build(data, parse(numbered + text[ends[-1] :]), 0)

    def from_yaml(self) -> ast.expr:
        import yaml

        try:
            # Not the C loader, which overflows the stack on deep nesting.
            loader = yaml.SafeLoader(self._text)
            root = loader.get_single_node()
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            line = self._lines.position(mark.index).line if mark else 1
            raise _Refused(f"it does not parse ({error.problem})", line) from error
        except yaml.YAMLError as error:
            raise _Refused(f"it does not parse ({str(error).splitlines()[0]})") from error
        return self._scalar(None, 0, 0) if root is None else self._node(loader, root, ())

    def _node(self, loader: yaml.SafeLoader, node: Any, around: tuple[object, ...]) -> ast.expr:
        self._count_value(len(around))
        start, end, kind = node.start_mark.index, node.end_mark.index, node.tag.removeprefix(_TAG)
        if node in around:
            raise _Refused("an alias refers to itself", self._lines.position(start).line)
        if node.id == "scalar":
            if node not in self._scalars:
                self._scalars[node] = self._yaml_scalar(loader, node, kind)
            return self._scalars[node]
        around = (*around, node)
        if (node.id, kind) == ("sequence", "seq"):
            items = [self._node(loader, item, around) for item in node.value]
            return self.at(ast.List(items, ast.Load()), start, end)
        if (node.id, kind) == ("mapping", "map") and (table := self._table(loader, node, around)):
            return self.at(table, start, end)
        return self._scalar(..., start, end)

    def _table(
        self, loader: yaml.SafeLoader, node: Any, around: tuple[object, ...]
    ) -> ast.Dict | None:
        """As in a dict display, the last of two equal keys wins."""
        merged, own = ast.Dict([], []), ast.Dict([], [])
        for key, value in node.value:
            built = self._node(loader, value, around)
            if key.tag != f"{_TAG}merge":
                own.keys.append(self._node(loader, key, around))
                own.values.append(built)
                continue
            for source in reversed(built.elts) if isinstance(built, ast.List) else [built]:
                if not isinstance(source, ast.Dict):
                    return None
                merged.keys += source.keys
                merged.values += source.values
        if not all(isinstance(key, ast.Constant) for key in own.keys):
            return None
        return ast.Dict(merged.keys + own.keys, merged.values + own.values)

    def _yaml_scalar(self, loader: yaml.SafeLoader, node: Any, kind: str) -> ast.expr:
        start, end = node.start_mark.index, node.end_mark.index
        is_bare = self._text[start:end].split()[-1:] == [node.value]
        is_unquoted = node.style is None and "!" not in self._text[start:end]
        value: object = ...
        if kind in ("str", "int", "float", "bool", "null"):
            try:
                value = getattr(loader, f"construct_yaml_{kind}")(node)
            except (ValueError, LookupError, OverflowError):  # such as `!!int many`
                value = ...
        start = end - len(node.value) if is_bare else start  # an anchor is no part of the value
        return self._scalar(value, start, end, UNQUOTED if is_unquoted and kind == "str" else None)
