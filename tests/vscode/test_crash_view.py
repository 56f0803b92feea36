"""The "PyTorch problems" view, and the ways of handing torchpit a traceback."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.vscode.programs import FILES, example_log

pytestmark = pytest.mark.vscode

OLD_DRIVER = example_log("driver_too_old", "old_driver").replace("train.py", "elsewhere.py")


def traceback_of(project):
    command = [sys.executable, "predict.py"]
    return subprocess.run(command, cwd=project, capture_output=True, text=True).stderr


def test_a_crash_is_told_followed_and_fixed(open_project):
    bench = open_project(FILES)
    bench.new_terminal()
    bench.run("python train.py")
    expect(bench.status).to_have_text("torchpit: 1 problem")
    bench.status.click()
    expect(bench.view).to_contain_text("RuntimeError: view size is not compatible")
    expect(bench.view.locator(".command")).to_have_text("python train.py")
    frames = bench.view.locator(".frame")
    expect(frames).to_have_text(["train.py:21 in <module>", "train.py:14 in forward"])
    frames.first.get_by_role("button").click()
    bench.expect_cursor_on(21)
    bench.view.locator("li").get_by_role("button", name="train.py:13").click()
    bench.expect_cursor_on(13)
    bench.view.locator(".about").get_by_role("button", name="train.py:14").click()
    bench.expect_cursor_on(14)

    bench.view.get_by_text("Explanation").click()
    expect(bench.view.get_by_text("What not to do")).to_be_visible()
    bench.view.get_by_role("button", name="contiguous()").click()
    expect(bench.editor).to_contain_text("by_channel.contiguous().view(8, -1)")
    expect(bench.view).to_contain_text("No crashes")
    bench.screenshot("empty-view")
    bench.save()


def test_the_clipboard_a_selection_and_a_log_file(open_project, project):
    bench = open_project(FILES | {"job.out": "epoch 1\n" + OLD_DRIVER})
    bench.copy("all is well")
    bench.command("torchpit: Explain the Traceback in the Clipboard")
    expect(bench.notifications).to_contain_text("found no PyTorch problem in the clipboard")

    bench.copy(traceback_of(project).replace(str(project), "/cluster/job"))
    bench.command("torchpit: Explain the Traceback in the Clipboard")
    expect(bench.view.locator(".about")).to_have_text("predict.py:8 · view-non-contiguous")
    bench.expect_problems(errors=1)

    bench.open("job.out")
    for command in ("Explain This Log File", "Explain the Selected Traceback"):
        bench.command("torchpit: Clear Crashes")
        expect(bench.view).to_contain_text("No crashes")
        bench.editor.click()
        bench.keys.press("Control+a")
        bench.command(f"torchpit: {command}")
        expect(bench.view).to_contain_text("No line in this workspace · driver-too-old")
    expect(bench.view.get_by_text("How to fix it")).to_be_visible()
    bench.screenshot("no-line")


@pytest.mark.parametrize(
    "setting", ["terminal.integrated.shellIntegration.enabled", "torchpit.readTerminal"]
)
def test_a_terminal_that_is_not_read_has_a_link_on_its_error(open_project, code_server, setting):
    bench = open_project(FILES, {setting: False})
    bench.new_terminal(has_integration=setting == "torchpit.readTerminal")
    bench.copy("what was there")
    bench.run("python predict.py; sleep 1; echo $((6 * 707))")
    expect(bench.terminal).to_contain_text("4242")
    assert code_server.extension_log() == ""

    box = bench.terminal.get_by_text("RuntimeError").bounding_box()
    bench.page.mouse.move(box["x"] + 30, box["y"] + 5, steps=5)
    expect(bench.page.get_by_text("Explain with torchpit")).to_be_visible()
    bench.keys.down("Control")
    bench.page.mouse.click(box["x"] + 30, box["y"] + 5)
    bench.keys.up("Control")
    expect(bench.view.locator(".about")).to_have_text("predict.py:8 · view-non-contiguous")
    assert bench.page.evaluate("navigator.clipboard.readText()") == "what was there"


# Stands in for a GPU, which alone raises this error.
ASSERTS = """\
import os

import torch

print("blocking:", os.environ.get("CUDA_LAUNCH_BLOCKING"), "in", os.environ.get("ACTIVATED"))
if "CUDA_LAUNCH_BLOCKING" not in os.environ:
    raise torch.AcceleratorError("CUDA error: device-side assert triggered")
"""


def test_a_device_side_assert_is_run_again_once_the_user_agrees(open_project):
    bench = open_project({"sub/train.py": ASSERTS})
    bench.new_terminal()
    bench.run("cd sub; export ACTIVATED=conda")
    bench.run("python train.py")
    expect(bench.status).to_have_text("torchpit: 1 problem")
    bench.status.click()
    rerun = bench.view.get_by_role("button", name="Rerun with CUDA_LAUNCH_BLOCKING=1")
    rerun.click()
    expect(bench.dialog).to_contain_text("python train.py")
    bench.screenshot("rerun")
    bench.dialog.get_by_role("button", name="Cancel").click()
    expect(bench.terminal).not_to_contain_text("CUDA_LAUNCH_BLOCKING=1 python")

    rerun.click()
    bench.dialog.get_by_role("button", name="Run").click()
    expect(bench.terminal).to_contain_text("blocking: 1 in conda")

    bench.command("Terminal: Kill the Active Terminal Instance")
    rerun.click()
    bench.dialog.get_by_role("button", name="Run").click()
    expect(bench.terminal).to_contain_text("blocking: 1 in None")


MARKUP = "[open](command:workbench.action.openSettings) ![i](x.png) <img src=x> <b>bold</b>"


def test_text_from_a_log_stays_text(open_project):
    source = "import torch\n\nmodel = torch.load('m.pt')\n"
    log = (
        "Traceback (most recent call last):\n"
        '  File "{}", line 3, in <module>\n'
        "    model = torch.load('m.pt')\n"
        '  File "/venv/lib/python3.11/site-packages/torch/serialization.py", line 9, in load\n'
        f"RuntimeError: {MARKUP}\n"
    )
    logs = {"far.log": log.format("<b>far</b>.py"), "near.log": log.format("load.py")}
    bench = open_project({"load.py": source, **logs})
    bench.new_terminal()
    bench.run("sleep 1; cat far.log; sleep 1")
    expect(bench.notifications).to_contain_text("<b>bold</b>")
    expect(
        bench.notifications.locator(".notification-list-item-message :is(a, b, img)")
    ).to_have_count(0)
    bench.notifications.get_by_role("button", name="Explain").click()
    expect(bench.view.locator(".printed")).to_contain_text(MARKUP)  # the view takes the focus

    bench.run("sleep 1; cat near.log; sleep 1")
    expect(bench.view.locator(".printed")).to_contain_text([MARKUP, MARKUP])
    expect(bench.view.locator("a, b, img")).to_have_count(0)
    bench.open("load.py")
    hover = bench.hover()
    expect(hover).to_contain_text("<b>bold</b>")
    expect(hover).to_contain_text("traceback")
    expect(hover.locator("b, img, a[data-href*='openSettings']")).to_have_count(0)
