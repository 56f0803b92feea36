import pytest
from lsprotocol import types

pytestmark = pytest.mark.asyncio

SCRIPT = """\
import torch, yaml
cfg = yaml.safe_load(open("c.yaml"))
layer = torch.nn.Linear(cfg["width"], 2)
x = torch.ones(4, cfg["features"])
layer(x)
"""
WRONG = "features: 13\nwidth: 10  # of the head\n"
FOUND = [(2, "matmul-shape-mismatch", "source")]


async def test_an_unsaved_config_is_marked_fixed_and_shown_in_hovers(editor):
    (editor.folder / "main.py").write_text(SCRIPT)
    (editor.folder / "c.yaml").write_text(WRONG.replace("10", "13"))
    editor.open("c.yaml", WRONG)
    assert await editor.squiggles("c.yaml") == FOUND  # though no script is open
    editor.open("main.py", SCRIPT)
    hover = await editor.hover("main.py", types.Position(2, 30))
    assert "10, set in c.yaml:2" in hover.contents.value

    fix, suppress = await editor.actions("c.yaml")
    assert suppress.title.startswith("Suppress")
    assert await editor.apply("c.yaml", fix) == WRONG.replace("10", "13")
    assert await editor.squiggles("c.yaml") == []

    editor.change("c.yaml", "features: 7\nwidth: 7\n")
    hover = await editor.hover("main.py", types.Position(3, 0))
    assert "[4, 7]" in hover.contents.value
    assert "with features: 7 in c.yaml" in hover.contents.value

    editor.change("c.yaml", "features: [\n")
    assert await editor.squiggles("c.yaml") == []
    assert await editor.hover("c.yaml", types.Position(0, 2)) is None
    assert any("c.yaml are unknown" in entry.message for entry in editor.client.log_messages)


async def test_a_config_that_appears_or_changes_on_the_disk_is_read(editor):
    editor.open("main.py", SCRIPT)
    await editor.settle()
    (editor.folder / "c.yaml").write_text(WRONG)
    await editor.wait_for_diagnostics("c.yaml")
    (editor.folder / "c.yaml").write_text("features: 8\nwidth: 8\n")
    await editor.wait_until_clear("c.yaml")
