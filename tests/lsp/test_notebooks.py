import pytest
from lsprotocol import types

from tests.cli.programs import HELPER, VIEW, write
from tests.lsp.editor import EVERYWHERE, Notebook
from tests.support.notebooks import notebook_json

pytestmark = pytest.mark.asyncio
SETUP = "%pip install torch\nimport torch\n\nx = torch.ones(2, 3)\n!nvidia-smi"
USE = "y = x.t()\n名 = '🔥', y.view(6)"
NET = """\
class Net(torch.nn.Module):
    def forward(self, x):
        doubled = x.repeat(2, 1)
        return doubled"""
# As ipykernel prints it, without its colours.
TRACEBACK = """\
---------------------------------------------------------------------------
RuntimeError                              Traceback (most recent call last)
Cell In[2], line 2
      1 y = eval("x.t()")
----> 2 flat = y.view(6)

RuntimeError: view size is not compatible with input tensor's size and stride (at least one dimension spans across two contiguous subspaces). Use .reshape(...) instead.
"""


async def test_diagnostic_hover_and_fix_land_in_their_cell(editor):
    notebook = Notebook(editor, SETUP, "# flat = y.view(6)", USE)
    first, _, last = notebook.cells
    assert await editor.diagnostics(first) == []
    [diagnostic] = await editor.diagnostics(last)
    assert editor.text_at(last, diagnostic.range) == "y.view(6)"
    [note] = diagnostic.related_information
    assert (note.location.uri, note.message[:16]) == (last, "Cell 3, line 1: ")
    hover = await editor.hover(last, diagnostic.range.start)
    assert hover.range == diagnostic.range
    assert "Cell 3, line 1: " in hover.contents.value
    assert "[2, 3]" in (await editor.hover(first, types.Position(3, 0))).contents.value

    fixed = await editor.apply(last, (await editor.actions(last))[0])
    assert fixed == USE.replace("y.view", "y.contiguous().view")
    assert await editor.diagnostics(last) == []

    editor.change(last, USE)
    await editor.command("torchpit.applySafeFixes", last)
    assert (editor.texts[first], editor.texts[last]) == (SETUP, fixed)


async def test_cells_are_typed_in_added_and_removed(editor):
    notebook = Notebook(editor, "'\f\u2028'\n" + SETUP, USE)
    first, last = notebook.cells
    notebook.type(first, types.Position(4, 20), ".t()")
    assert await editor.diagnostics(last) == []
    middle = notebook.insert(1, "x = x.contiguous()")
    assert await editor.squiggles(last) == [(2, "view-non-contiguous", "source")]
    assert await editor.diagnostics(middle) == []

    notebook.remove(2)
    assert await editor.diagnostics(last) == []
    again = notebook.insert(2, USE)
    assert await editor.diagnostics(again) != []
    notebook.close()
    assert await editor.diagnostics(again) == []


async def test_hints_belong_to_their_cell(editor):
    cells = Notebook(editor, SETUP, NET, "Net()(x)").cells
    found = []
    for cell in cells:
        params = types.InlayHintParams(editor.document(cell), EVERYWHERE)
        hints = await editor.client.text_document_inlay_hint_async(params)
        found.append([(hint.position, hint.label) for hint in hints])
    assert found == [[], [(types.Position(2, 32), "[4, 3]")], []]


async def test_a_cell_s_crash_follows_its_cell_and_goes_with_a_good_run(new_editor):
    editor = new_editor
    await editor.start(listsCrashes=True)
    code = 'y = eval("x.t()")\nflat = y.view(6)'
    notebook = Notebook(editor, SETUP, code, code)
    _, twin, cell = notebook.cells
    editor.print(TRACEBACK, id="1", cell=cell, done=True)
    assert await editor.squiggles(cell) == [(2, "view-non-contiguous", "traceback")]
    assert await editor.squiggles(twin) == []

    notebook.type(cell, types.Position(0, 0), "pass\n")
    notebook.insert(0, "# A title")
    assert await editor.squiggles(cell) == [(3, "view-non-contiguous", "traceback")]
    [crash] = editor.crashes
    assert (crash.location.uri, crash.frames[0].location.uri) == (cell, cell)
    assert (await editor.actions(cell))[0].is_preferred

    editor.client.protocol.notify("torchpit/commandSucceeded", {"id": "2", "cell": cell})
    assert await editor.squiggles(cell) == []


async def test_a_notebook_marks_the_module_that_it_imports(editor):
    write(editor.folder, helper=HELPER)
    cells = Notebook(editor, SETUP, "from helper import flatten\nflatten(x.t())").cells
    [diagnostic] = await editor.diagnostics("helper.py")
    assert cells[1] in [note.location.uri for note in diagnostic.related_information]


async def test_a_notebook_s_code_sent_as_one_text_is_checked(editor):
    editor.open("paired.ipynb", "%matplotlib inline\n" + VIEW)
    assert await editor.squiggles("paired.ipynb") == [(6, "view-non-contiguous", "source")]
    assert "contiguous" in await editor.apply(
        "paired.ipynb", (await editor.actions("paired.ipynb"))[0]
    )


async def test_a_closed_notebook_s_diagnostic_names_its_cell(new_editor):
    (new_editor.folder / "old.ipynb").write_text(notebook_json(SETUP, USE), encoding="utf-8")
    await new_editor.start(checkWorkspace=True)
    await new_editor.wait_for_diagnostics("old.ipynb")
    [diagnostic] = await new_editor.diagnostics("old.ipynb")
    assert diagnostic.message.startswith("Cell 2, line 2: ")
