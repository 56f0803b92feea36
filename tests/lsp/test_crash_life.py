"""When a crash shows, goes and comes back, as the user edits, saves, renames and configures."""

import pytest
import pytest_asyncio

from tests.cli.programs import BACKWARD_TWICE, HIDDEN_VIEW, contiguous, crash_log, write
from tests.lsp.editor import Notebook, until
from tests.lsp.test_notebooks import SETUP, TRACEBACK

pytestmark = pytest.mark.asyncio
VIEW = "view-non-contiguous"

# Its fix adds a statement, and changes none.
RETAINS_NO_GRAD = """\
import warnings

import torch

warnings.simplefilter("error")
w = torch.ones(3, requires_grad=True)
hidden = w * 2

# The loss.
hidden.sum().backward()
print(hidden.grad)
"""


@pytest_asyncio.fixture
async def editor(new_editor):
    await new_editor.start(listsCrashes=True)
    return new_editor


async def listed(editor):
    await editor.settle()
    return editor.crashes


def run(editor, program):
    write(editor.folder, train=program)
    editor.print(crash_log(program, editor.folder), command="python train.py", done=True)


@pytest.mark.parametrize("program", [HIDDEN_VIEW, BACKWARD_TWICE, RETAINS_NO_GRAD])
async def test_a_crash_goes_with_its_fix_and_returns_with_an_undo(editor, program):
    editor.open("train.py", program)
    run(editor, program)
    [crash] = await listed(editor)
    edit = await editor.command("torchpit.applyCrashFix", crash.id, 0)
    assert [one["textDocument"]["uri"] for one in edit["documentChanges"]] == [crash.location.uri]
    assert await listed(editor) == []
    editor.change("train.py", "import os\n" + editor.texts["train.py"])
    assert await listed(editor) == []

    editor.change("train.py", program)
    assert await listed(editor) == [crash]


async def test_a_crash_goes_when_its_cause_is_edited(editor):
    program = HIDDEN_VIEW.replace('eval("torch.ones(2, 3).t()")', "torch.ones(2, 3).t()")
    editor.open("train.py", program)
    run(editor, program)
    [crash] = await listed(editor)
    assert [note.range.start.line for note in crash.related] == [2]
    editor.change("train.py", program.replace(".t()", ""))
    assert await listed(editor) == []
    assert await editor.squiggles("train.py") == []


SIZES = """\
import torch

layer = torch.nn.Linear(4, 2)
batch = torch.ones(3, 5)
print(batch.shape)
layer(batch)
"""


async def test_a_crash_goes_when_a_line_that_it_never_named_mends_it(editor):
    editor.open("train.py", SIZES)
    run(editor, SIZES)
    [crash] = await listed(editor)
    editor.change("train.py", SIZES.replace("print(batch.shape)", "batch = batch[:, :4]"))
    assert await listed(editor) == []
    editor.change("train.py", SIZES)
    assert await listed(editor) == [crash]


async def test_a_saved_error_is_dropped_when_another_cell_has_mended_it(editor):
    message = crash_log(SIZES, editor.folder).splitlines()[-1]
    log = f"{TRACEBACK.splitlines()[1]}\nCell In[2], line 1\n----> 1 layer(batch)\n\n{message}\n"
    setup = SIZES.removesuffix("layer(batch)\n")
    first, last = Notebook(editor, setup.replace("(4, 2)", "(5, 2)"), "layer(batch)").cells
    editor.print(log, cell=last, saved=True, done=True)
    assert await listed(editor) == []
    editor.change(first, setup)
    editor.print(log, cell=last, saved=True, done=True)
    assert [crash.rule for crash in await listed(editor)] == ["matmul-shape-mismatch"]


async def test_a_run_without_the_unsaved_fix_blames_no_line_and_says_to_save(editor):
    write(editor.folder, train=HIDDEN_VIEW)
    editor.open("train.py", "import os\n" + contiguous(HIDDEN_VIEW))
    run(editor, HIDDEN_VIEW)
    assert await listed(editor) == []
    assert await editor.squiggles("train.py") == []
    [shown] = editor.client.messages
    assert "unsaved changes to train.py. Save it" in shown.message

    editor.change("train.py", HIDDEN_VIEW)
    assert await editor.squiggles("train.py") == [(4, VIEW, "traceback")]


async def test_a_crash_of_the_saved_file_lands_on_its_line_among_unsaved_ones(editor):
    twice = HIDDEN_VIEW + "y = flat.clone()\nflat = y.view(6)\n"
    editor.open("train.py", "import os\nimport sys\n\n" + twice)
    run(editor, twice)
    [crash] = await listed(editor)
    assert (crash.location.range.start.line, "changed" in crash.message) == (6, False)
    assert "contiguous" in crash.fixes[0].title
    assert editor.client.messages == []


async def test_a_crash_of_unsaved_text_that_ran_elsewhere_is_shown(editor):
    write(editor.folder, train="import torch\n")
    editor.open("train.py", HIDDEN_VIEW)
    editor.print(crash_log(HIDDEN_VIEW, editor.folder), done=True)
    assert await editor.squiggles("train.py") == [(4, VIEW, "traceback")]


async def test_a_log_from_before_an_unseen_edit_never_gains_a_fix(editor):
    edited = HIDDEN_VIEW.replace("flat =", "y = eval('y.contiguous()')\nflat =")
    write(editor.folder, train=edited)
    editor.open("train.py", edited)
    editor.print(crash_log(HIDDEN_VIEW, editor.folder), done=True)
    for text in (edited, "import os\n" + edited):
        editor.change("train.py", text)
        [crash] = await listed(editor)
        assert crash.fixes == []


async def test_a_saved_error_counts_only_while_its_cell_is_as_it_was(editor):
    code = 'y = eval("x.t()")\nflat = y.view(6)'
    _, mended, unmended = Notebook(editor, SETUP, "\n" + contiguous(code), code).cells
    editor.print(TRACEBACK, cell=mended, saved=True, done=True)
    assert await listed(editor) == []
    editor.print(TRACEBACK, cell=unmended, saved=True, done=True)
    assert [crash.location.uri for crash in await listed(editor)] == [unmended]
    assert editor.client.messages == []


async def test_a_crash_follows_a_renamed_file_and_a_moved_one(editor):
    editor.open("train.py", HIDDEN_VIEW)
    run(editor, HIDDEN_VIEW)
    [before] = await listed(editor)
    (editor.folder / "train.py").rename(editor.folder / "fit.py")
    editor.close("train.py")
    editor.open("fit.py", HIDDEN_VIEW)
    [after] = await listed(editor)
    assert (after.id, after.fixes) == (before.id, before.fixes)
    assert after.location.uri == after.frames[0].location.uri == editor.uri("fit.py")
    assert await editor.squiggles("train.py") == []

    editor.close("fit.py")
    await editor.settle()
    (editor.folder / "src").mkdir()
    (editor.folder / "fit.py").rename(editor.folder / "src/fit.py")  # and no client says so
    await editor.wait_for_diagnostics("src/fit.py")
    assert await editor.squiggles("src/fit.py") == [(4, VIEW, "traceback")]


async def test_a_copy_does_not_inherit_the_crash_of_a_deleted_file(editor):
    write(editor.folder, backup=HIDDEN_VIEW)
    run(editor, HIDDEN_VIEW)
    assert await listed(editor) != []
    (editor.folder / "train.py").unlink()
    await until(lambda: not editor.crashes)
    assert await editor.squiggles("backup.py") == []


async def test_a_crash_is_hidden_while_its_rule_is_off_and_explain_says_so(editor):
    run(editor, HIDDEN_VIEW)
    [crash] = await listed(editor)
    settings = editor.folder / "torchpit.toml"
    settings.write_text(f'ignore = ["{VIEW}"]\n')
    await until(lambda: not editor.crashes)
    assert await editor.squiggles("train.py") == []

    log = crash_log(HIDDEN_VIEW, editor.folder)
    editor.print(log, done=True)
    answer = await editor.request("torchpit/explain", text=log)
    assert (answer.count, editor.client.messages) == (0, [])
    assert answer.withheld == [
        f"the rule {VIEW} knows this crash, but it is turned off in torchpit.toml."
    ]

    settings.unlink()
    await until(lambda: editor.crashes == [crash])


async def test_explain_names_the_comment_that_suppresses_a_crash(editor):
    write(editor.folder, train=HIDDEN_VIEW.replace("(6)", f"(6)  # torchpit: ignore[{VIEW}]"))
    answer = await editor.request("torchpit/explain", text=crash_log(HIDDEN_VIEW, editor.folder))
    assert answer.count == 0
    assert ["a comment in train.py" in reason for reason in answer.withheld] == [True]


async def test_one_crash_is_dismissed_alone_until_it_happens_again(editor):
    editor.print(crash_log(BACKWARD_TWICE, "/cluster"), done=True)
    run(editor, HIDDEN_VIEW)
    newest, oldest = await listed(editor)
    await editor.command("torchpit.dismissCrash", newest.id)
    assert await listed(editor) == [oldest]
    assert await editor.squiggles("train.py") == []
    run(editor, HIDDEN_VIEW)
    assert len(await listed(editor)) == 2


SCRIPT = """\
# %%
import torch


def flatten(y):
    return y.view(6)


# %% works
y = torch.ones(2, 3)
flat = flatten(y)

# %% fails
y = eval("torch.ones(2, 3).t()")
flat = flatten(y)
"""
# As IPython prints it, and as the Jupyter extension rewrites the frames' first lines.
FRAME_NAMES = [
    ("Cell In[3], line 3", "Cell In[1], line 6, in flatten(y)"),
    ("File {path}:3", "File {path}:6"),
]
SCRIPT_TRACEBACK = """\
RuntimeError                              Traceback (most recent call last)
{}
      1 # %% fails
      2 y = eval("torch.ones(2, 3).t()")
----> 3 flat = flatten(y)

{}
      5 def flatten(y):
----> 6     return y.view(6)

"""


@pytest.mark.parametrize("names", FRAME_NAMES)
async def test_a_crash_of_a_script_s_cell_lands_in_the_script(editor, names):
    write(editor.folder, cells="# %%\nimport torch\n")  # cells run without being saved
    editor.open("cells.py", SCRIPT)
    frames = SCRIPT_TRACEBACK.format(*names).format(path=editor.folder / "cells.py")
    script = editor.uri("cells.py")
    editor.print(frames + TRACEBACK.splitlines()[-1], id="1", cell=script, line=12, done=True)
    [crash] = await listed(editor)
    assert [frame.location.range.start.line for frame in crash.frames] == [14, 5]
    assert any("reshape" in fix.title for fix in crash.fixes)

    editor.change("cells.py", "# %% a new cell\n" + SCRIPT)
    for line, left in ((9, [(7, VIEW, "traceback")]), (13, [])):
        await editor.settle()
        success = {"id": "2", "cell": script, "line": line}
        editor.client.protocol.notify("torchpit/commandSucceeded", success)
        assert await editor.squiggles("cells.py") == left
