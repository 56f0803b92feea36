"""The tree of a config has the values that its format's own parser gives, each at its place."""

import ast
import json
from pathlib import Path

import pytest
import yaml

from torchpit.source.files import Site, SourceFile
from torchpit.source.toml import parse_toml

YAML = """\
# größe: 1
base: &base {größe: &width 64, rate: 1e-2, "on": on}
more: &more {größe: 3, extra: ~}
model:
  <<: [*base, *more]
  rate: 1.0e-2  # it's a float
  sizes: [*width, 0x10, 1_000, -3]
  text: |
    two
    lines
  7: '8'
"""
JSON = '{\n\t"größe" : 64,\n\t"a:b": ["x\\",", -1.5e3, true, null, {}, []],\n"m":{"n":1,"n":-3}}'
TOML = '''\
"größe" = 64 # x = 1
text = """a = 2
[b]"""
[model . "x=y"]
sizes = [
  1_000, # first
  [2, 'c:\\\\'], {a.b = -3, c = []},
]
[[runs]]
on = true
[[runs]]
rate = 1e-2
'''
FORMATS = [("yaml", YAML, yaml.safe_load), ("json", JSON, json.loads), ("toml", TOML, parse_toml)]
SAVED = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(("suffix", "text", "parse"), FORMATS, ids=[one[0] for one in FORMATS])
def test_values_and_their_places(suffix, text, parse, saved):
    file = SourceFile(Path(f"config.{suffix}"), SAVED[saved](text))
    [statement] = file.tree.body
    assert ast.literal_eval(statement.value) == parse(text)
    numbers = [n for n in ast.walk(statement) if type(getattr(n, "value", None)) is int]
    assert {64, -3} <= {node.value for node in numbers}
    for node in numbers:
        assert int(Site(file, node).text, 0) == node.value


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "x: !!python/object/apply:os.system [exit]"),
        ("a.yaml", "x: !include other.yaml"),
        ("a.yaml", "x: !!int many"),
        ("a.yaml", "x: 2024-01-01"),
        ("a.yaml", "x: {[1]: 2}"),
        ("a.toml", "x = 1979-05-27 07:32:00"),
    ],
)
def test_tags_and_dates_are_unknown(name, text):
    [value] = SourceFile(Path(name), text).tree.body[0].value.values
    assert isinstance(value, ast.Name)


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("name", "text", "line", "words"),
    [
        ("a.yaml", "a: 1\nb: c: d\n", 2, "does not parse"),
        ("a.yaml", "a: 1\n---\na: 2\n", 2, "does not parse"),
        ("a.yaml", "a: \x01", 1, "does not parse"),
        ("a.json", '{"a": 1,\n"b": }', 2, "does not parse"),
        ("a.toml", "a = 1\nb = \n", 2, "does not parse"),
        ("a.yaml", "a: 1\nb: &b [*b]", 2, "refers to itself"),
        ("a.yaml", BOMB, 1, "over 10,000 values"),
        ("a.yaml", "[" * 60 + "]" * 60, 1, "nested too deeply"),
        ("a.json", "[" * 100_000, 1, "nested too deeply"),
        ("a.json", json.dumps(list(range(50_000))), 1, "over 200,000 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_config_is_refused_whole(name, text, line, words):
    file = SourceFile(Path(name), text)
    [problem] = file.parsed.problems
    assert (problem.line, file.tree.body) == (line, [])
    assert words in problem.message
