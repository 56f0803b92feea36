import pytest
from lsprotocol import types

from tests.lsp.editor import Notebook
from tests.lsp.test_shapes import hover_text, position_of
from tests.support.assists import assert_runs
from tests.support.programs import MODEL, TRAIN

pytestmark = pytest.mark.asyncio
LOOP = """\
net = Net()
optimizer = torch.optim.Adam(net.parameters())
for _ in range(2):
    optimizer.zero_grad()
    net(torch.ones(2, 1, 8, 8)).sum().backward()
    optimizer.step()"""
SCRIPT = f"import torch\n{MODEL}\n\n{LOOP}\n"


async def actions_at(editor, name, needle, only=None):
    await editor.settle()
    at = position_of(editor.texts[name], needle)
    context = types.CodeActionContext([], only=only)
    params = types.CodeActionParams(editor.document(name), types.Range(at, at), context)
    return {a.title: a for a in await editor.client.text_document_code_action_async(params)}


async def apply_all_three(editor, model, loop):
    for name, needle, title in [
        (model, "class Net", "Add weight initialisation"),
        (model, "conv(images)", "Capture this layer's output"),
        (loop, "optimizer.step", "Check gradients for NaN"),
    ]:
        action = (await actions_at(editor, name, needle))[title]
        assert (action.kind, action.diagnostics) == ("refactor.rewrite", None)
        await editor.apply(name, action)
        assert title not in await actions_at(editor, name, needle)


@pytest.mark.parametrize("capabilities", [None, types.ClientCapabilities()])
async def test_the_assists_apply_raise_no_squiggle_and_run(new_editor, tmp_path, capabilities):
    await new_editor.start(capabilities)
    new_editor.open("train.py", SCRIPT.replace("\n", "\r\n"))
    await apply_all_three(new_editor, "train.py", "train.py")
    assert await new_editor.diagnostics("train.py") == []
    result = new_editor.texts["train.py"]
    assert "\n" not in result.replace("\r\n", "") and "FloatingPointError" in result
    checks = "assert net.conv_output.shape == (2, 16, 6, 6) and not Net().head.bias.any()"
    assert_runs(tmp_path, result, checks)


async def test_in_a_notebook_each_edit_stays_in_its_cell(editor, tmp_path):
    cells = Notebook(editor, "import torch", MODEL.rstrip(), LOOP).cells
    await apply_all_three(editor, cells[1], cells[2])
    texts = [editor.texts[cell] for cell in cells]
    assert ["_capture_conv" in text for text in texts] == [False, True, False]
    assert ["isfinite" in text for text in texts] == [False, False, True]
    assert_runs(tmp_path, "\n".join(texts), "assert net.conv_output is not None")


async def test_the_edit_comes_on_demand_and_only_for_the_same_text(editor):
    editor.open("model.py", MODEL)
    assert await actions_at(editor, "model.py", "class Net", only=["quickfix"]) == {}
    [action] = (await actions_at(editor, "model.py", "class Net", only=["refactor"])).values()
    assert action.edit is None
    editor.change("model.py", MODEL.replace("1, 16", "3, 16"))
    assert (await editor.client.code_action_resolve_async(action)).edit is None


async def test_hovering_a_model_or_its_class_shows_its_layers(editor):
    editor.open("model.py", MODEL)
    editor.open("train.py", TRAIN)
    expected = (
        "```text\n"
        "Layer           Output             Parameters\n"
        "Net             [batch, 10]             5,930\n"
        "├ conv: Conv2d  [batch, 16, 6, 6]         160\n"
        "└ head: Linear  [batch, 10]             5,770\n"
        "input [batch, 1, 8, 8] · 5,930 parameters\n"
        "```"
    )
    assert await hover_text(editor, "train.py", "net = ") == expected
    assert await hover_text(editor, "model.py", "Net(") == expected


async def test_a_hover_is_bounded_and_names_stay_text(editor):
    key = "\n```\n[a](command:b)" + "x" * 500
    layers = ", ".join(f"{f'{key}{n}'!r}: nn.ReLU()" for n in range(50))
    editor.open("model.py", f"from torch import nn\nnet = nn.ModuleDict({{{layers}}})\n")
    first, *rows, last = (await hover_text(editor, "model.py", "net = ")).split("\n")
    assert (first, last, rows[-2]) == ("```text", "```", "… and 22 more")
    assert all("`" not in row and len(row) < 100 for row in rows)
