import ast
from pathlib import Path

import pytest

from torchpit.edits import descriptions as e
from torchpit.edits.fixes import Fix
from torchpit.edits.spelling import spelling_of
from torchpit.edits.text import apply_edits
from torchpit.source.files import Site, SourceFile


def edited(source, describe):
    """`describe` gets a function that finds the outermost node with a given text."""
    file = SourceFile(Path("a.py"), source)

    def at(text):
        sites = (
            Site(file, n) for n in ast.walk(file.tree) if isinstance(n, ast.expr | ast.AugAssign)
        )
        return next(site for site in sites if site.text.replace("\r", "") == text)

    edits = describe(at)
    changes = Fix("", tuple(edits) if isinstance(edits, list) else (edits,)).resolve()
    return changes and apply_edits(source, changes)


CASES = {
    "method": (
        "y = a + b\n",
        lambda at: e.AppendMethodCall(at("a + b"), "to", "d"),
        "y = (a + b).to(d)\n",
    ),
    "keyword": ("f(a)\n", lambda at: e.SetKeyword(at("f(a)"), "k", "1"), "f(a, k=1)\n"),
    "keyword-after-star": ("f(**o)\n", lambda at: e.SetKeyword(at("f(**o)"), "k", "1"), None),
    "keyword-lines": (
        "f(\n    a,  # one\n)\n",
        lambda at: e.SetKeyword(at("f(\n    a,  # one\n)"), "k", "1"),
        "f(\n    a,  # one\n    k=1,\n)\n",
    ),
    "remove-last": ("f(a, k=1)\n", lambda at: e.RemoveKeyword(at("f(a, k=1)"), "k"), "f(a)\n"),
    "remove-first": (
        "f(k=1, j=2)\n",
        lambda at: e.RemoveKeyword(at("f(k=1, j=2)"), "k"),
        "f(j=2)\n",
    ),
    "replace-needs-parentheses": (
        "y = 2 * n\n",
        lambda at: e.Replace(at("n"), "a + 1"),
        "y = 2 * (a + 1)\n",
    ),
    "replace-argument": (
        "if a:\n    f(n)\n",
        lambda at: e.Replace(at("n"), "a + 1"),
        "if a:\n    f(a + 1)\n",
    ),
    "replace-statement": (
        "x *= a + b  # scale\n",
        lambda at: e.Replace(at("x *= a + b"), "{0} = {0} * {1}", (at("x"), at("a + b"))),
        "x = x * (a + b)  # scale\n",
    ),
    "insert-before": (
        "if a:\n\t# why\n\tf()\n",
        lambda at: e.InsertStatement(at("f()"), "g()"),
        "if a:\n\tg()\n\t# why\n\tf()\n",
    ),
    "insert-at-end": (
        "a()\nf()",
        lambda at: e.InsertStatement(at("f()"), "g()", after=True),
        "a()\nf()\ng()",
    ),
    "shared-line": ("if a: f()\n", lambda at: e.InsertStatement(at("f()"), "g()"), None),
    "delete": ("a()\nf()\nb()\n", lambda at: e.DeleteStatement(at("f()")), "a()\nb()\n"),
    "delete-keeps-comment": (
        "if a:\n    f()  # why\n    b()\n",
        lambda at: e.DeleteStatement(at("f()")),
        "if a:\n    # why\n    b()\n",
    ),
    "replace-keeps-comment": (
        "y = f(\n    a,  # why\n)\n",
        lambda at: e.Replace(at("f(\n    a,  # why\n)"), "{0}.g()", (at("a"),)),
        "# why\ny = a.g()\n",
    ),
    "delete-only": (
        "if a:\n    f()\n",
        lambda at: e.DeleteStatement(at("f()")),
        "if a:\n    pass\n",
    ),
    "move": (
        "for i in r:\n    # build\n    f()  # once\n    g()\n",
        lambda at: e.MoveStatement(at("f()"), at("r")),
        "# build\nf()  # once\nfor i in r:\n    g()\n",
    ),
    "swap": (
        "f()\ng()\n",
        lambda at: e.MoveStatement(at("f()"), at("g()"), after=True),
        "g()\nf()\n",
    ),
    "wrap": (
        'def h():\n  f("""a\n b""")\n\n  g()\n  k()\n',
        lambda at: e.WrapInBlock(at("f"), "with m:", at("g()")),
        'def h():\n  with m:\n    f("""a\n b""")\n\n    g()\n  k()\n',
    ),
    "import": (
        '"""Doc."""\nfrom __future__ import annotations\nf()\n',
        lambda at: [
            e.WrapInBlock(at("f()"), "with m:"),
            *spelling_of("torch.no_grad", at("f()")).imports,
        ],
        '"""Doc."""\nfrom __future__ import annotations\nimport torch\nwith m:\n    f()\n',
    ),
    "breaks-syntax": ("f()\n", lambda at: e.InsertStatement(at("f()"), "g("), None),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("source", "describe", "expected"), CASES.values(), ids=CASES)
def test_edit(source, describe, expected, line_end):
    result = edited(source.replace("\n", line_end), describe)
    assert result == (expected and expected.replace("\n", line_end))


@pytest.mark.parametrize(
    ("imports", "code"),
    [
        ("import torch as T", "T.nn.ModuleList"),
        ("import torch\nfrom torch import nn", "nn.ModuleList"),
    ],
)
def test_a_name_is_spelt_as_the_file_imports_it(imports, code):
    file = SourceFile(Path("a.py"), f"{imports}\nf()\n")
    assert spelling_of("torch.nn.ModuleList", Site(file, file.tree.body[-1])) == (code, ())
