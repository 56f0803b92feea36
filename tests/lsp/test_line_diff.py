import random
from pathlib import Path

import pytest

from torchpit.edits.text import apply_edits
from torchpit.lsp.line_diff import LineDiff, edits_between
from torchpit.source.files import SourceFile


@pytest.mark.parametrize(
    ("new", "lines"),
    [
        ("a\nf(\n  '#1',\n)\nb", (2, 4)),
        ("c\r\n\r\nif c:\r\n  f(  # why\r\n\r\n    '#1',\r\n  )\r\nd", (4, 7)),
        ("a\nf(\n  '#1',\n  keep=True,\n)\nb", None),
        ("a\nf(\n  '#2',\n)\nb", None),
        ("a\n# f(\n#   '#1',\n# )\nb", None),
        ("", None),
    ],
)
def test_statement_survives_only_if_its_code_does(new, lines):
    assert LineDiff("a\nf(\n  '#1',\n)\nb", new).lines(2, 4) == lines


def test_changed_line_is_not_mistaken_for_its_twin():
    moved = LineDiff("step()\nstep()\n", "step(1)\nstep()\n")
    assert (moved.line(1), moved.line(2)) == (None, 2)


def test_kept_lines_are_found_after_random_edits():
    generator = random.Random(0)
    old = [f"x{number} = 0" for number in range(40)]
    for _ in range(100):
        new = [line for line in old if generator.random() < 0.8]
        for _ in range(8):
            new.insert(generator.randint(0, len(new)), generator.choice(["", "# note", "pass"]))
        moved = LineDiff("\n".join(old), "\n".join(new))
        expected = [new.index(line) + 1 if line in new else None for line in old]
        assert [moved.line(number) for number in range(1, 41)] == expected


def test_edits_between_two_texts_make_the_second_and_split_no_line_end():
    chance = random.Random(0)
    for _ in range(3000):
        old, new = (
            "".join(chance.choices(["a", "b", "\n", "\r\n", "\r", "\f"], k=chance.randrange(12)))
            for _ in range(2)
        )
        assert apply_edits(old, edits_between(SourceFile(Path("a.py"), old), new)) == new
