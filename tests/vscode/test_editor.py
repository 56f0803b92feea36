"""The packaged extension in real VS Code, used as a person would use it."""

import shutil
import sys

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.vscode

TRAIN = """\
import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(3, 16)
        self.head = nn.Linear(16 * 32, 10)

    def forward(self, signals):
        features = self.embed(signals).relu()
        by_channel = features.transpose(1, 2)
        return self.head(by_channel.view(8, -1))


model = Classifier()
optimizer = torch.optim.Adam(model.parameters())
for step in range(100):
    signals, labels = torch.randn(8, 32, 3), torch.randint(10, (8,))
    loss = nn.functional.cross_entropy(model(signals), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""

# The layout comes from a data file, so only a run can show that `view` fails.
PREDICT = """\
import json
from pathlib import Path

import torch

order = json.loads(Path("layout.json").read_text())
images = torch.rand(4, 8, 8, 3).permute(order)
flat = images.view(4, -1)
print("flattened to", list(flat.shape))
"""
FILES = {"train.py": TRAIN, "predict.py": PREDICT, "layout.json": "[0, 3, 1, 2]"}


def expect_problems(bench, errors):
    expect(bench.problems).to_have_text(f"{errors} 0", use_inner_text=True)


def test_fix_a_file_and_then_a_crash(open_project):
    bench = open_project(FILES)
    bench.open("predict.py")
    bench.open("train.py")
    assert bench.squiggled_line() == "return self.head(by_channel.view(8, -1))"
    hover = bench.hover()
    expect(hover).to_contain_text("view-non-contiguous")
    expect(hover).to_contain_text("reshape")
    bench.screenshot("1-hover")
    bench.quick_fix("contiguous", screenshot="2-quick-fix")
    expect(bench.editor).to_contain_text("self.head(by_channel.contiguous().view(8, -1))")
    expect(bench.squiggles).to_have_count(0)
    bench.save()

    # Both files have been analysed by now, and nothing is known against this one.
    bench.open("predict.py")
    bench.new_terminal()
    expect_problems(bench, errors=0)
    expect(bench.squiggles).to_have_count(0)

    bench.run("python predict.py")
    expect(bench.terminal).to_contain_text("RuntimeError: view size is not compatible")
    assert bench.squiggled_line() == "flat = images.view(4, -1)"
    expect(bench.hover()).to_contain_text("traceback")
    bench.screenshot("3-crash-hover")
    bench.quick_fix("contiguous", screenshot="4-crash-quick-fix")
    expect(bench.editor).to_contain_text("flat = images.contiguous().view(4, -1)")
    expect(bench.squiggles).to_have_count(0)
    bench.save()

    bench.run("python train.py && python predict.py")
    expect(bench.terminal).to_contain_text("flattened to [4, 192]")
    expect_problems(bench, errors=0)


def test_a_crash_starts_the_server_and_other_output_does_not(open_project, code_server):
    bench = open_project(FILES)
    bench.new_terminal()
    bench.run("sleep 3; seq 1001 1003")
    expect(bench.terminal).to_contain_text("1003")
    assert code_server.extension_log() == ""

    bench.run("python predict.py")
    expect_problems(bench, errors=1)
    bench.open("predict.py")
    assert bench.squiggled_line() == "flat = images.view(4, -1)"

    bench.command("torchpit: Clear Crashes")
    expect_problems(bench, errors=0)
    bench.run("python predict.py")
    expect_problems(bench, errors=1)
    bench.run("echo '[0, 1, 2, 3]' > layout.json; echo $((6 * 707))")
    expect(bench.terminal).to_contain_text("4242")
    expect_problems(bench, errors=1)
    bench.run("python predict.py")
    expect_problems(bench, errors=0)


def test_without_python_it_says_what_to_do_and_that_works(open_project, code_server, tmp_path):
    no_python = tmp_path / "bin"
    no_python.mkdir()
    for name in ("dirname", "readlink", "uname"):  # code-server's launcher needs these
        (no_python / name).symlink_to(shutil.which(name))
    code_server.search_path = [no_python]
    bench = open_project(FILES)
    bench.open("train.py")
    expect(bench.notifications).to_contain_text("needs Python 3.10 or newer and found none")

    bench.notifications.get_by_role("button", name="Open Settings").click()
    setting = bench.page.locator('[data-key="torchpit.interpreter"] input')
    setting.fill(sys.executable)
    setting.blur()
    expect_problems(bench, errors=1)


def test_shapes_show_on_hover_and_as_hints_that_a_setting_hides(open_project):
    bench = open_project({"train.py": TRAIN.replace(".view(", ".reshape(")})
    bench.open("train.py")
    expect(bench.editor).to_contain_text("features.transpose(1, 2) [8, 16, 32]")
    bench.editor.get_by_text("by_channel").first.hover(force=True)
    hover = bench.page.locator(".monaco-hover:visible").first
    expect(hover).to_contain_text("float32 [8, 16, 32] · cpu · requires grad · not contiguous")
    bench.screenshot("shapes")

    bench.command("Preferences: Open Settings (UI)")
    bench.page.keyboard.type("torchpit.inlayHints")
    bench.page.locator('[data-key="torchpit.inlayHints"] .setting-value-checkbox').click()
    bench.open("train.py")
    expect(bench.editor).to_contain_text("features.transpose(1, 2)")
    expect(bench.editor).not_to_contain_text("[8, 16, 32]")
