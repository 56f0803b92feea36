"""Cells as one program: positions, IPython's dialect, and what differs from a script."""

import random

import pytest

from tests.support.analysis import IMPORTS, ROOT, fixed
from tests.support.notebooks import NOTEBOOK, checked_notebook, markdown
from torchpit.edits.descriptions import AddImport, InsertStatement, WrapInBlock
from torchpit.edits.fixes import Fix
from torchpit.edits.text import TextEdit, apply_edits
from torchpit.source.files import Site, SourceFile
from torchpit.source.notebooks import Cell, Notebook
from torchpit.source.positions import LineTable, Position, Span
from torchpit.source.snapshot import Snapshot

MAKE, BUG = "x = torch.zeros(2, 3).t()", "y = x.view(-1)"


def places(*cells):
    """The cell, line and text of each finding, in a notebook without syntax errors."""
    file, findings = checked_notebook(*cells)
    assert file.parsed.problems == ()
    found = []
    for _, start, end in (finding.span for finding in findings):
        (cell, first), (_, last) = file.notebook.to_cell(start), file.notebook.to_cell(end)
        found.append((cell, first.line, file.notebook.lines_of(cell).between(first, last)))
    return found


def sources_after(file, fix):
    return [cell.source for cell in file.notebook.with_text(fixed(file.text, fix, NOTEBOOK)).cells]


def test_cells_are_one_program_and_count_as_users_see_them():
    cells = [markdown("# Title"), IMPORTS, "", MAKE, markdown("x = 1"), f"# é🔥\n{BUG}"]
    assert places(*cells) == [(6, 2, "x.view(-1)")]


def test_an_editors_cells_win_over_the_disk():
    file = Snapshot([ROOT], {NOTEBOOK: [Cell(2, "a = 1"), Cell(5, "b = 2\n")]}).read(NOTEBOOK)
    assert [file.notebook.cell_at(node.lineno).number for node in file.tree.body] == [2, 5]
    assert file.notebook.from_cell(3, Position(1, 0)) is None


@pytest.mark.parametrize(
    "cell",
    [
        "%matplotlib inline\n%load_ext autoreload\n%autoreload 2",
        "!pip install torch \\\n    numpy (x\n!echo it's",
        "files = !ls *.pt\na, b = %sx echo",
        "x?\n?x.view\ntorch.nn.*Loss?\nx.view??",
        "for i in range(2):\n    !echo {i}\n    %env A=1",
        "if 'COLAB' in names:\n    !pip install timm\nelse:\n    %cd ..",
        "pip install torch==2.1 -q",
        "cd /content/drive",
        "%%bash\nx = 3 (\nfi",
        "# set-up\n%%writefile model.py\nx = None",
        "%%html\n<b>'",
        "%%timeit -n 3\nx = 1 + 1",
        "%timeit -n 10 x = 1",
        "data = await fetch()\nasync with a as b:\n    pass",
        "%pwd\nz = (3\n%4)\nw = (z\n!= 1)\ns = '''\n%time it's\n!'''",
        "    z = 1\n    w = 2",
        ">>> z = 1\n>>> for i in z:\n...     pass",
        "raise ValueError('shown on purpose')",
        "import sys\nsys.exit()",
        "assert False",
    ],
)
def test_a_cell_that_does_no_harm(cell):
    assert places(IMPORTS, MAKE, cell, BUG) == [(4, 1, "x.view(-1)")]


@pytest.mark.parametrize(
    ("cell", "line"),
    [
        (f"%time {BUG}", 1),
        ("y = %time x.view(-1)", 1),
        ("%time f(1,\n  x.view(-1))", 2),
        (f"for i in range(2):\n    %time {BUG}", 2),
        (f"%%time\n{BUG}", 2),
        (f"\n%%capture out\n%%time\n!ls\n{BUG}", 5),
        (f"  !ls\n  {BUG}", 2),
        (f"!ls \\\n\n!ls \\\n a \\\n b\n{BUG}", 6),
    ],
)
def test_code_under_a_magic_is_code(cell, line):
    assert places(IMPORTS, MAKE, cell) == [(3, line, "x.view(-1)")]


@pytest.mark.parametrize(
    "cell",
    [
        "%run other.ipynb",
        "%store -r",
        "x = !ls",
        "%time x = x.contiguous()",
        "%time for x in batches: pass",
        "%%unheard_of\nx = x.contiguous()",
    ],
)
def test_what_a_magic_may_assign_is_unknown(cell):
    assert places(IMPORTS, MAKE, cell, BUG) == []
    assert len(places(IMPORTS, cell, MAKE, BUG)) == 1


@pytest.mark.parametrize("cell", ["f(", "s = '''", "def f():", "try:\n  pass", "a b\n" * 40, "\0"])
def test_a_broken_cell_costs_only_itself(cell):
    file, findings = checked_notebook(IMPORTS, MAKE, cell, "    t = '''a'''", BUG)
    assert [file.notebook.cell_at(f.span.start.line).number for f in findings] == [5]
    assert {file.notebook.cell_at(problem.line).number for problem in file.parsed.problems} == {3}


def test_the_value_that_ends_a_cell_is_shown_and_not_lost():
    assert places(IMPORTS, MAKE, "x.double()", "x + 1") == []
    assert places(IMPORTS, MAKE, "x.double()\nx + 1") == [(3, 1, "x.double()")]


def test_what_follows_an_error_in_its_cell_may_never_run():
    cells = ["x = torch.zeros(3)", "torch.zeros(2) @ x\nx = x.double()", "nn.Linear(3, 2)(x)"]
    assert [cell for cell, _, _ in places(IMPORTS, *cells)] == [3]
    assert [cell for cell, _, _ in places(IMPORTS, f"{MAKE}\n{BUG}\nz = x", "z.view(6)")] == [2, 3]


def test_a_function_may_stand_below_the_cell_that_calls_it():
    start = "m = nn.Linear(3, 2)\nopt = torch.optim.SGD(m.parameters(), 0.1)"
    loop = "for x in data:\n    reset()\n    m(x).sum().backward()\n    opt.step()"
    assert places(IMPORTS, start, loop, "def reset():\n    opt.zero_grad()") == []
    assert len(places(IMPORTS, start, loop, "def reset():\n    pass")) == 1


def test_displaying_a_model_changes_nothing_in_it():
    assert len(places(IMPORTS, "m = nn.Linear(3, 2).cuda()\ndisplay(m)", "m(torch.zeros(3))")) == 1


def test_workers_need_no_main_guard():
    cell = "from torch.utils.data import DataLoader\nfor b in DataLoader(data, num_workers=2):\n    pass"
    assert places(IMPORTS, cell) == []


def test_a_fix_edits_its_cell():
    file, (finding,) = checked_notebook(IMPORTS, MAKE, f"%time {BUG}")
    assert sources_after(file, finding.fixes[0]) == [
        IMPORTS,
        MAKE,
        "%time y = x.contiguous().view(-1)",
    ]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["import a\n!pip install b", "%%time\nimport torch", "f()"],
            "%%time\nimport os\nimport torch",
        ),
        (["!pip install b", "%%time\nf()", "import torch"], "%%time\nimport os\nf()"),
    ],
)
def test_an_import_goes_beside_that_of_torch_and_before_its_use(cells, expected):
    file, _ = checked_notebook(*cells)
    fix = Fix("", (AddImport(file, "import os", file.lines.lines.index("f()") + 1),))
    assert sources_after(file, fix) == [cells[0], expected, cells[2]]


def test_a_new_statement_stays_in_the_cell_of_its_neighbour():
    file, _ = checked_notebook("a()", "b()")
    first, second = (Site(file, node) for node in file.tree.body)
    after = Fix("", (InsertStatement(first, "new()", after=True),))
    before = Fix("", (InsertStatement(second, "new()", after=False),))
    assert sources_after(file, after) == ["a()\nnew()", "b()"]
    assert sources_after(file, before) == ["a()", "new()\nb()"]
    assert Fix("", (WrapInBlock(first, "with c:", last=second),)).resolve() is None


def random_notebook(rng):
    pieces = ["a", "é", "🔥", " ", "\n", "\n", "\f\n"]
    sources = ("".join(rng.choices(pieces, k=rng.randrange(7))) for _ in range(rng.randint(1, 4)))
    end = rng.choice(["\n", "\r\n"])
    return Notebook(Cell(2 * n + 1, source.replace("\n", end)) for n, source in enumerate(sources))


def test_positions_and_texts_round_trip():
    rng = random.Random(0)
    for notebook in (random_notebook(rng) for _ in range(200)):
        assert notebook.with_text(notebook.text).cells == notebook.cells
        whole = SourceFile(NOTEBOOK, notebook).lines
        for cell in notebook.cells:
            for number, line in enumerate(notebook.lines_of(cell.number).lines, 1):
                inside = Position(number, rng.randint(0, len(line)))
                outside = notebook.from_cell(cell.number, inside)
                assert whole.line(outside.line) == line
                assert notebook.to_cell(outside) == (cell.number, inside)


def test_edits_of_cells_give_what_edits_of_the_text_give():
    rng, refused = random.Random(0), 0
    for notebook in (random_notebook(rng) for _ in range(500)):
        first = rng.randint(1, len(LineTable(notebook.text).lines) - 1)
        rows = Span(NOTEBOOK, Position(first, 0), Position(first + rng.randrange(2), 0))
        edit = TextEdit(rows, rng.choice(["", "new\n", "two\nlines\n"]))
        if (split := notebook.split_edits([edit])) is None:
            assert notebook.cell_at(first) != notebook.cell_at(rows.end.line)
            refused += 1
            continue
        ((number, start, end, text),) = split
        expected = notebook.with_text(apply_edits(notebook.text, [edit])).lines_of(number).lines
        own = TextEdit(Span(NOTEBOOK, start, end), text)
        assert LineTable(apply_edits(notebook.lines_of(number).text, [own])).lines == expected
    assert refused
