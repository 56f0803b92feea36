"""Random fixes parse, and keep every comment and the kind of line end."""

import ast
import io
import random
import re
import tokenize
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

from tests.support.analysis import MAIN, snapshot_of
from torchpit.check.fixing import fix
from torchpit.edits import descriptions as e
from torchpit.edits.fixes import Fix
from torchpit.edits.text import apply_edits
from torchpit.project.settings import Settings
from torchpit.rulekit.catalogue import all_rules
from torchpit.source.files import Site, SourceFile

EXAMPLES = [
    path
    for entry in all_rules()
    if entry.rule.handlers
    for path in sorted(entry.folder.glob("examples/bad*.py"))
    if re.search(r"\w\(", path.read_text(encoding="utf-8").rpartition("import ")[2])
]


def tokens_of(text):
    return list(tokenize.generate_tokens(io.StringIO(text, newline=None).readline))


def comments_in(text):
    return Counter(token.string for token in tokens_of(text) if token.type == tokenize.COMMENT)


def untidy(text, chance):
    """The same program with comments and line breaks all over, and any indent and line end."""
    lines, numbers = text.split("\n"), count()
    depth, places = 0, []
    for token in tokens_of(text):
        # From Python 3.12 an f-string is several tokens, between which no line may break.
        depth += {"FSTRING_START": -99, "FSTRING_END": 99}.get(tokenize.tok_name[token.type], 0)
        if token.type == tokenize.OP:
            depth += (token.string in "([{") - (token.string in ")]}")
        if token.type == tokenize.NEWLINE and "#" not in token.line and chance.random() < 0.5:
            places.append((token.start, chance.choice(["  # {} é", "  # {})", "\n# {} '"])))
        elif token.type == tokenize.OP and depth > 0 and chance.random() < 0.15:
            places.append((token.end, "  # {}, (\n" + " " * chance.choice([0, 1, 12])))
    for (row, column), form in reversed(places):
        line = lines[row - 1]
        lines[row - 1] = line[:column] + form.format(next(numbers)) + line[column:]
    indent = chance.choice(["    ", "\t", "  "])
    text = re.sub(r"^(    )+", lambda m: indent * (len(m[0]) // 4), "\n".join(lines), flags=re.M)
    return chance.choice([text, text.rstrip()]).replace("\n", chance.choice(["\n", "\r\n", "\r"]))


def assert_kept(before, after):
    ast.parse(after)
    assert not comments_in(before) - comments_in(after), (before, after)
    assert set(re.findall(r"\r\n?|\n", after)) == set(re.findall(r"\r\n?|\n", before))


def random_edit(file, chance):
    nodes = list(ast.walk(file.tree))

    def any_of(*kinds, within=nodes):
        fitting = [node for node in within if isinstance(node, kinds)]
        return Site(file, chance.choice(fitting or [n for n in nodes if isinstance(n, ast.Call)]))

    value, call, statement = any_of(ast.Call, ast.BinOp), any_of(ast.Call), any_of(ast.stmt)
    simple, after = any_of(ast.Assign, ast.Expr, ast.AugAssign), chance.random() < 0.5
    keyword = chance.choice([*(k.arg for k in call.node.keywords if k.arg), "dim"])
    part = any_of(ast.Call, ast.BinOp, ast.Name, within=ast.walk(value.node))
    contexts = [item.context_expr for n in nodes if isinstance(n, ast.With) for item in n.items]
    return chance.choice(
        [
            e.AppendMethodCall(value, "to", "device"),
            e.RenameMethod(call, "reshape"),
            e.SetKeyword(call, keyword, "1", chance.choice([None, 0, 1])),
            e.RemoveKeyword(call, keyword),
            e.Replace(value, "a + {0}", (part,)),
            e.Replace(simple, "x = f({0})", (part,)),
            e.InsertStatement(statement, "if a:\n    b()", after),
            e.DeleteStatement(simple),
            e.MoveStatement(simple, statement, after),
            e.WrapInBlock(statement, "with a:"),
            e.RemoveContext(any_of(ast.Call, within=contexts)),
            e.AddImport(file, "import os", statement.line),
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_any_edit_at_any_place(seed):
    chance, applied = random.Random(seed), 0
    for path in chance.sample(EXAMPLES, 10):
        file = SourceFile(Path("a.py"), untidy(path.read_text(encoding="utf-8"), chance))
        assert not file.parsed.problems, file.text
        for _ in range(12):
            edits = tuple(random_edit(file, chance) for _ in range(chance.choice([1, 1, 2])))
            if changes := Fix("", edits).resolve():
                assert_kept(file.text, apply_edits(file.text, changes))
                applied += 1
    assert applied > 60


@pytest.mark.parametrize("seed", range(4))
def test_the_rules_own_fixes_however_the_program_is_laid_out(seed):
    chance, applied = random.Random(seed), 0
    for path in chance.sample(EXAMPLES, 12):
        before = untidy(path.read_text(encoding="utf-8"), chance)
        result = fix(snapshot_of(before), [MAIN], Settings(select=("ALL",)), unsafe=True)
        if result.texts:
            assert_kept(before, result.texts[MAIN])
            applied += 1
    assert applied > 3
