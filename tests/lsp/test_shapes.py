import pytest
from lsprotocol import types

from tests.lsp.editor import EVERYWHERE, capable_client
from tests.support.programs import MODEL, TRAIN

pytestmark = pytest.mark.asyncio


def position_of(text, needle):
    before = text[: text.index(needle)]
    column = len(before.rpartition("\n")[2].encode("utf-16-le")) // 2
    return types.Position(before.count("\n"), column)


async def hover_text(editor, name, needle):
    hover = await editor.hover(name, position_of(editor.texts[name], needle))
    return hover and hover.contents.value


async def hints(editor):
    params = types.InlayHintParams(editor.document("model.py"), EVERYWHERE)
    found = await editor.client.text_document_inlay_hint_async(params)
    return [(hint.position, hint.label) for hint in found]


@pytest.fixture(autouse=True)
def script_on_disk(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)


async def test_hover_on_a_tensor_uses_the_script_that_calls_the_model(editor):
    editor.open("model.py", MODEL)
    text = await hover_text(editor, "model.py", "maps = ")
    assert text == "`float32 [batch, 16, 6, 6] · cuda · requires grad · as called from train.py`"
    assert (
        await hover_text(editor, "model.py", "images):")
        == "`float32 [batch, 1, 8, 8] · cuda · as called from train.py`"
    )


async def test_hover_on_a_layer_gives_its_shapes_and_parameter_count(editor):
    editor.open("model.py", MODEL)
    expected = "`Linear: [batch, 576] → [batch, 10] · 5,770 parameters`"
    assert await hover_text(editor, "model.py", "head = ") == expected
    assert await hover_text(editor, "model.py", "head(maps") == expected


async def test_no_hover_where_nothing_is_known(editor):
    editor.open("model.py", MODEL)
    editor.open("train.py", TRAIN)
    assert await hover_text(editor, "train.py", "other = ") is None
    assert await hover_text(editor, "model.py", "名") is None


async def test_an_unsaved_change_to_the_script_reaches_the_model(editor):
    editor.open("model.py", MODEL)
    assert "[batch, 1, 8, 8]" in await hover_text(editor, "model.py", "images):")
    editor.open("train.py", TRAIN.replace("8, 8", "6, 11"))
    assert "[batch, 1, 6, 11]" in await hover_text(editor, "model.py", "images):")


async def test_inlay_hints_follow_each_assignment_in_forward(editor):
    editor.open("model.py", MODEL)
    assert await hints(editor) == [
        (position_of(MODEL, "\n        top"), "[batch, 16, 6, 6]"),
        (position_of(MODEL, "\n        return"), "top, bottom: [batch, 16, 3, 6]"),
    ]


ATTENTION = """\
import torch
class Attention(torch.nn.Module):
    def forward(self, x):
        q, k, v = x.chunk(3, -1)
        queries, the_keys, the_values = x.chunk(3, -1)
        q, k, v = x.split([512, 128, 128], -1)
        first, second, third = x.split([16, 32, 80], 1)
        first, second, third = x[0], x.transpose(0, 1), x.transpose(0, 2)
        known, other = x.mean(0), eval("x")
Attention()(torch.ones(1024, 128, 768))
"""


async def test_a_hint_for_several_names_fits_the_room_that_vs_code_gives_it(editor):
    editor.open("model.py", ATTENTION)
    params = types.InlayHintParams(editor.document("model.py"), EVERYWHERE)
    found = await editor.client.text_document_inlay_hint_async(params)
    assert [hint.label for hint in found] == [
        "q, k, v: [1024, 128, 256]",
        "each [1024, 128, 256]",
        "q: [1024, 128, 512]; k, v: [1024, 128, 128]",
        "[…, 16, 768], […, 32, 768], […, 80, 768]",
        "[128, 768], [128, 1024, 768], …",
        "known: [128, 768]",
    ]
    assert [hint.tooltip is None for hint in found] == [True, False, True, False, False, True]
    assert found[4].tooltip.endswith("; second: [128, 1024, 768]; third: [768, 128, 1024]")


SHARED = """\
import torch
from torch import nn
pool = nn.MaxPool2d(2)
class Stage(nn.Module):
    def forward(self, x):
        halved = pool(x)
        return halved
Stage()(Stage()(torch.ones(4, 8, 24, 24)).repeat(1, 2, 1, 1))
grown = torch.ones(2, 1)
while input():
    grown = torch.cat([grown, grown], 1)
"""


async def test_a_layer_or_a_line_that_runs_twice_shows_both_calls(editor):
    editor.open("model.py", SHARED)
    calls = "[4, 8, 24, 24] → [4, 8, 12, 12] / [4, 16, 12, 12] → [4, 16, 6, 6]"
    outputs = "[4, 8, 12, 12] / [4, 16, 6, 6]"
    assert calls in await hover_text(editor, "model.py", "pool = ")
    assert (
        await hover_text(editor, "model.py", "halved = ")
        == f"`float32 {outputs} · cpu · as called from train.py`"
    )
    assert [label for _, label in await hints(editor)] == [outputs]
    assert await hover_text(editor, "model.py", "grown = torch.cat") == "`float32 [2, ?] · cpu`"


async def test_a_setting_turns_the_hints_off_and_on(new_editor):
    params = types.InitializeParams(capable_client(), initialization_options={"inlayHints": False})
    await new_editor.client.initialize_session(params)
    new_editor.open("model.py", MODEL)
    assert await hints(new_editor) == []
    change = types.DidChangeConfigurationParams({"torchpit": {"inlayHints": True}})
    new_editor.client.workspace_did_change_configuration(change)
    assert await hints(new_editor) != []
