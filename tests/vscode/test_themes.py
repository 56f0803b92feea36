"""The same scenes in a dark and a light theme. The pictures in docs/images/ are taken here."""

import re

import pytest
from playwright.sync_api import expect

from tests.vscode.programs import FILES

pytestmark = pytest.mark.vscode

EDITOR = {"x": 348, "y": 35, "width": 852, "height": 600}


@pytest.mark.parametrize(("theme", "suffix"), [("Dark", ""), ("Light", "-light")])
def test_a_finding_its_shapes_and_its_crash(open_project, theme, suffix):
    bench = open_project(FILES, {"workbench.colorTheme": f"{theme} Modern"})
    bench.open("train.py")
    expect(bench.editor).to_contain_text("features.transpose(1, 2) [8, 16, 32]")
    expect(bench.hover()).to_contain_text("reshape")
    expect(bench.tooltip.get_by_text("Quick Fix...")).to_be_in_viewport(ratio=1)
    bench.screenshot(f"hover{suffix}", clip=EDITOR)

    bench.keys.press("Escape")
    bench.editor.get_by_text("by_channel").first.hover(force=True)
    expect(bench.tooltip).to_contain_text(
        "float32 [8, 16, 32] · cpu · requires grad · not contiguous"
    )
    bench.screenshot(f"shapes{suffix}", clip=EDITOR | {"height": 400})

    bench.new_terminal()
    bench.run("python train.py")
    expect(bench.status).to_have_text("torchpit: 1 problem")
    bench.command("View: Toggle Panel Visibility")  # the traceback holds this machine's paths
    bench.status.click()
    expect(bench.view).to_contain_text("RuntimeError: view size is not compatible")
    bench.page.mouse.move(700, 15)
    bench.screenshot(f"crash-view{suffix}")
    colour = bench.view.locator(".message").evaluate("text => getComputedStyle(text).color")
    assert {int(channel) > 128 for channel in re.findall(r"\d+", colour)} == {theme == "Dark"}
