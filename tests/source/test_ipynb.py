import json

import pytest

from tests.support.notebooks import code, markdown, notebook_json
from torchpit.source.ipynb import NotANotebook, read_cells, write_cells
from torchpit.source.notebooks import Cell

SOURCE = "name = '模/é'\nx = old(1)\nprint(x)"
OUTPUT = {"output_type": "stream", "name": "stdout", "text": ['"source": ["x = old(1)"] \x1b']}
JUPYTER = notebook_json(markdown("old(1)"), code(SOURCE, outputs=[OUTPUT], execution_count=7))
DOCUMENT = json.loads(JUPYTER)
OLD_CELL = {"cell_type": "code", "language": "python", "prompt_number": 7, "outputs": []}
LAYOUTS = {
    "jupyter": JUPYTER,
    "windows": "\ufeff" + JUPYTER.replace("\n", "\r\n"),
    "colab": json.dumps(
        dict(reversed(DOCUMENT.items())), separators=(",", ":"), ensure_ascii=False
    ),
    "escaped": json.dumps(DOCUMENT, indent="\t").replace("/", "\\/"),
    "one string": json.dumps({"cells": [{}, DOCUMENT["cells"][1] | {"source": SOURCE}]}),
    "nbformat 3": json.dumps(
        {
            "metadata": {"name": ""},
            "nbformat": 3,
            "worksheets": [
                {"cells": [{"cell_type": "heading", "source": ["Title"]}]},
                {"cells": [OLD_CELL | {"input": SOURCE.splitlines(keepends=True)}]},
            ],
        },
        indent=1,
    ),
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_is_read_and_only_the_edit_is_written(text):
    (cell,) = read_cells(text)
    assert cell == Cell(2, SOURCE, 7)
    assert write_cells(text.encode(), [cell]) == text.encode()
    written = write_cells(text.encode(), [cell._replace(source=SOURCE.replace("old", "new"))])
    assert written.decode() == text.replace("x = old(1)\\n", "x = new(1)\\n")


@pytest.mark.parametrize("old", ["a", "a\nb"])
@pytest.mark.parametrize("new", ["", "c", 'a\n"é"\nb\n'])
def test_new_lines_are_laid_out_as_jupyter_would(old, new):
    written = write_cells(notebook_json("z", old, old).encode(), [Cell(2, new), Cell(3, new)])
    assert written.decode() == notebook_json("z", new, new)


def test_other_languages_are_left_out():
    assert read_cells(notebook_json("x <- 1", language="R")) == []
    shell = code("ls -l", metadata={"vscode": {"languageId": "shellscript"}})
    assert read_cells(notebook_json(shell, "x = 1")) == [Cell(2, "x = 1")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (JUPYTER[:90], "not valid JSON"),
        ("[]", "not a notebook"),
        ("{}", "cells"),
        ("[" * 10**5, ""),
    ],
    ids=["cut off", "list", "no cells", "deep"],
)
def test_names_why_it_is_no_notebook(text, cause):
    with pytest.raises(NotANotebook, match=cause or "JSON"):
        read_cells(text)
