"""Inputs on which `scripts/fuzz.py` once failed, cut down."""

from pathlib import Path

import pytest

from torchpit.source.files import SourceFile
from torchpit.source.notebooks import Cell, Notebook


@pytest.mark.parametrize("cell", ["%%time\n  a)\n  b!=%time (c)\nd = !l)", "  a)\n  )\n b\n  c"])
def test_a_broken_indented_cell_keeps_to_its_own_lines(cell):
    notebook = Notebook([Cell(1, "first = 1"), Cell(2, cell)])
    parsed = SourceFile(Path(), notebook).parsed
    lines = [node.lineno for node in parsed.tree.body[1:]] + [p.line for p in parsed.problems]
    assert lines
    assert set(lines) <= set(notebook.line_range(2))
