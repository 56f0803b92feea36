import ast
from pathlib import Path

import pytest

from torchpit.check.suppression import is_suppressed, suppression_edits
from torchpit.edits.text import apply_edits
from torchpit.source.files import SourceFile
from torchpit.source.positions import Span

IGNORE = "# torchpit: ignore[some-rule]"


def finding_in(text):
    """The file, and the span of `bug()` in it."""
    file = SourceFile(Path("/project/train.py"), text)
    start = text.index("bug()")
    return file, Span(file.path, file.lines.position(start), file.lines.position(start + 5))


def suppresses(text):
    file, span = finding_in(text)
    return is_suppressed(file, "some-rule", span)


@pytest.mark.parametrize(
    "text",
    [
        f"bug()  {IGNORE}",
        "bug()  #torchpit:ignore[ other , some-rule ] it is meant",
        f"bug()  # noqa: E501  {IGNORE}",
        f"x = f(  {IGNORE}\n    bug(),\n)",
        f"x = f(\n    bug(),\n)  {IGNORE}",
        f"if bug() and \\\n    other:  {IGNORE}\n    pass",
        f"x = '#', \"it's\", bug()  {IGNORE}",
        f"x = 1\rbug()  {IGNORE}\r",
        f"y = f('half\nbug()  {IGNORE}\n",
        f"if x:\n        a = (\n  b\nbug()  {IGNORE}\n",
        "bug()\n\n# torchpit: ignore-file[other, some-rule]",
    ],
)
def test_comment_suppresses(text):
    assert suppresses(text)


@pytest.mark.parametrize(
    "text",
    [
        "bug()",
        "bug()  # torchpit: ignore[some-rule-too, other]",
        "bug()  # torchpit: ignore",
        f"bug(), '{IGNORE}'",
        f'bug(), "\\" {IGNORE}"',
        '"""\n# torchpit: ignore-file[some-rule]\n"""\nbug()',
        f"{IGNORE}\nbug()",
        f"def f():  {IGNORE}\n    bug()",
        f"if bug():\n    pass  {IGNORE}",
        f"x = f(\n    a,  {IGNORE}\n    bug(),\n)",
    ],
)
def test_comment_does_not_suppress(text):
    assert not suppresses(text)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("é = bug() \r\nx = 1\r\n", f"é = bug()  {IGNORE}\r\nx = 1\r\n"),
        ("bug()  # why \\\nx = 1", f"bug()  # why \\  {IGNORE}\nx = 1"),
        ("bug()  # torchpit: ignore[a] why", "bug()  # torchpit: ignore[a, some-rule] why"),
        ("bug()  # torchpit: ignore[]", f"bug()  {IGNORE}"),
        ("f(  # torchpit: ignore[a,]\n bug())", "f(  # torchpit: ignore[a, some-rule,]\n bug())"),
        ("x = bug() + \\\r\n    1\r\n", f"x = bug() + \\\r\n    1  {IGNORE}\r\n"),
        ('f(bug(), """a\nb""",\n  c)', f'f(bug(), """a\nb""",  {IGNORE}\n  c)'),
        ('x = f"""\n{bug()}\n"""', f'x = f"""\n{{bug()}}\n"""  {IGNORE}'),
        ("with bug(), \\\n  b:\n    pass", f"with bug(), \\\n  b:  {IGNORE}\n    pass"),
    ],
)
def test_edit_suppresses_and_keeps_the_program(before, after):
    file, span = finding_in(before)
    assert apply_edits(before, suppression_edits(file, [("some-rule", span)])) == after
    assert suppresses(after)
    assert ast.dump(ast.parse(after)) == ast.dump(ast.parse(before))
