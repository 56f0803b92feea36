"""Crashes that arrive by themselves: from terminals, tasks, the debugger and notebooks."""

import io
import json
import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from tqdm import tqdm

from tests.vscode.programs import FILES

pytestmark = pytest.mark.vscode

FAILING_LINE = "flat = images.view(4, -1)"
WORKING_LAYOUT = "[0, 1, 2, 3]"

# VS Code pauses a program that is 100,000 characters ahead of the screen, and never resumes it
# if it has printed a multiple of 5,000 by then. So this asks for the terminal's status, and waits.
DRAW_BARS = """\
import os, termios, tty

mode = termios.tcgetattr(0)
tty.setcbreak(0)
with open("bars.txt", encoding="utf-8", newline="") as bars:
    while piece := bars.read(40_000):
        print(piece, end="\\x1b[5n", flush=True)
        while os.read(0, 1) != b"n":
            pass
termios.tcsetattr(0, termios.TCSANOW, mode)
"""


def test_a_terminal_crash_is_marked_fixed_and_cleared(open_project, code_server, project):
    bench = open_project(FILES)
    bench.new_terminal()
    bench.run("sleep 1; seq 1001 1003")
    expect(bench.terminal).to_contain_text("1002")
    assert code_server.extension_log() == ""  # other output starts nothing
    expect(bench.status).to_be_hidden()

    bench.run("python predict.py")
    bench.expect_problems(errors=1)
    expect(bench.status).to_have_text("torchpit: 1 problem")
    bench.command("torchpit: Clear Crashes")
    bench.expect_problems(errors=0)

    bench.run("python predict.py")
    bench.expect_problems(errors=1)
    bench.open("predict.py")
    assert bench.squiggled_line() == FAILING_LINE
    expect(bench.hover()).to_contain_text("traceback")
    bench.screenshot("crash-hover")

    (project / "layout.json").write_text(WORKING_LAYOUT)
    bench.run("echo $((6 * 707))")
    expect(bench.terminal).to_contain_text("4242")
    bench.expect_problems(errors=1)
    bench.run("python predict.py")
    bench.expect_problems(errors=0)

    (project / "layout.json").write_text(FILES["layout.json"])
    bench.run("python predict.py")
    bench.quick_fix("contiguous", screenshot="crash-quick-fix")
    expect(bench.editor).to_contain_text("flat = images.contiguous().view(4, -1)")
    expect(bench.squiggles).to_have_count(0)
    bench.save()


def test_shell_and_process_tasks(open_project, project):
    tasks = [
        {"label": kind, "type": kind, "command": sys.executable, "args": ["predict.py"]}
        for kind in ("shell", "process")
    ]
    tasks_json = {"version": "2.0.0", "tasks": [task | {"problemMatcher": []} for task in tasks]}
    bench = open_project(FILES | {".vscode/tasks.json": tasks_json})
    bench.open("predict.py")
    bench.wait_for_extensions()
    for kind in ("shell", "process"):
        for layout, errors in ((FILES["layout.json"], 1), (WORKING_LAYOUT, 0)):
            (project / "layout.json").write_text(layout)
            bench.choose("Tasks: Run Task", kind)
            bench.expect_problems(errors)
            expect(bench.terminal).to_contain_text(
                re.compile(r"(RuntimeError|flattened)((?!Executing).)*reused by tasks")
            )


@pytest.mark.parametrize("console", ["integratedTerminal", "internalConsole"])
def test_the_debugger(open_project, project, console):
    launch = {"name": "predict", "type": "debugpy", "request": "launch", "console": console}
    launch |= {"program": "${workspaceFolder}/predict.py", "cwd": "${workspaceFolder}"}
    bench = open_project(FILES | {".vscode/launch.json": {"configurations": [launch]}})
    bench.wait_for_extensions()
    # Without debugging it does not stop, and the traceback is read as it is printed.
    stops = console == "integratedTerminal"
    start = "Debug: Start Debugging" if stops else "Debug: Start Without Debugging"
    bench.command(start)
    bench.expect_problems(errors=1)
    if stops:
        expect(bench.page.locator(".debug-top-stack-frame-line")).to_be_visible()
        assert bench.squiggled_line() == FAILING_LINE
        bench.screenshot("debugger")
        bench.command("Debug: Continue")
    expect(bench.page.locator(".debug-toolbar")).to_be_hidden()
    expect(bench.status).to_have_text("torchpit: 1 problem")

    (project / "layout.json").write_text(WORKING_LAYOUT)
    bench.command(start)
    bench.expect_problems(errors=0)


def notebook(*sources):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [{"cell_type": "markdown", "metadata": {}, "source": "# Flattening"}]
    cells += [cell | {"source": source} for source in sources]
    metadata = {"language_info": {"name": "python"}}
    return {"nbformat": 4, "nbformat_minor": 2, "metadata": metadata, "cells": cells}


def test_a_notebook_is_checked_across_cells(open_project):
    cells = notebook("%time import torch\nimport torch\nx = torch.zeros(2, 3).t()", "x.view(-1)")
    bench = open_project({"flat.ipynb": cells})
    bench.open("flat.ipynb")
    bench.expect_problems(errors=1)
    last = bench.page.locator(".code-cell-row").last
    expect(last.locator(".squiggly-error")).to_have_count(1)
    expect(bench.hover()).to_contain_text("view-non-contiguous")
    bench.screenshot("notebook-hover")
    bench.quick_fix("contiguous", screenshot="notebook-quick-fix")
    expect(last).to_contain_text("x.contiguous().view(-1)")
    bench.expect_problems(errors=0)
    bench.save()


def test_a_notebook_cell_crashes(open_project, project):
    *setup, failing, _ = FILES["predict.py"].splitlines()
    bench = open_project(FILES | {"flat.ipynb": notebook("\n".join(setup), failing)})
    bench.open("flat.ipynb")
    expect(bench.page.locator(".kernel-label")).to_contain_text("IPython")
    bench.command("Notebook: Run All")
    bench.expect_problems(errors=1)
    expect(bench.page.locator(".code-cell-row").last.locator(".squiggly-error")).to_have_count(1)
    bench.status.click()
    expect(bench.view).to_contain_text("flat.ipynb, cell 3:1")
    bench.screenshot("notebook-crash")

    bench.save()
    bench.page.reload()  # the error is now among the file's saved outputs
    expect(bench.status).to_have_text("torchpit: 1 problem")

    (project / "layout.json").write_text(WORKING_LAYOUT)
    bench.command("Notebook: Run All")
    bench.expect_problems(errors=0)
    bench.command("File: Revert File")  # a reload can restore a backup, which cannot be saved


def test_a_script_s_cell_crashes_in_the_interactive_window(open_project, project):
    script = "# %%\n" + FILES["predict.py"].replace("flat =", "\n# %%\nflat =")
    script += "\n# %%\ndef never_called():\n    torch.zeros(2, 3).t().view(-1)\n"
    bench = open_project(FILES | {"cells.py": script})
    bench.open("cells.py")
    bench.expect_problems(errors=1)
    bench.command("Run the Script's Cells")
    expect(bench.status).to_have_text("torchpit: 1 problem")
    bench.expect_problems(errors=2)
    assert bench.squiggled_line() == FAILING_LINE
    bench.screenshot("interactive")

    (project / "layout.json").write_text(WORKING_LAYOUT)
    bench.editor.click()
    bench.command("Run the Script's Cells")
    expect(bench.status).to_have_text("torchpit")
    bench.expect_problems(errors=1)


def test_a_crash_after_50_mb_of_progress_bars(open_project, code_server, project):
    drawn = io.StringIO()
    for _ in tqdm(range(5000), file=drawn, mininterval=0, miniters=1, ncols=100, ascii=False):
        pass
    bars = drawn.getvalue().rstrip("\n")
    bars *= 50_000_000 // len(bars.encode()) + 1
    bench = open_project(FILES | {"bars.txt": bars, "draw.py": DRAW_BARS})
    bench.open("predict.py")
    bench.new_terminal()
    bench.run("python predict.py")
    bench.expect_problems(errors=1)
    bench.command("torchpit: Clear Crashes")
    bench.expect_problems(errors=0)
    [server] = bench.wait_until(lambda: code_server.torchpit_servers()[-1:])

    def measure():
        file = project / "measures.jsonl"
        file.write_text("")
        bench.command("Measure the Extension Host")
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server}/status").read_text())[1]
        return json.loads(bench.wait_until(file.read_text)) | {"server": int(peak) / 1000}

    before = measure()
    # The command goes on, as training does: once it ends, VS Code frees its output anyway.
    bench.run("python draw.py; python predict.py; read")
    expect(bench.problems).to_have_text("1 0", use_inner_text=True, timeout=480_000)
    after = measure()
    memory, cpu, in_server = (after[key] - before[key] for key in ("memory", "cpu", "server"))
    print(f"\nextension host: {memory:+.1f} MB, {cpu:.1f} s of CPU,", end=" ")
    print(f"longest pause {after['pause']:.0f} ms; server's peak: {in_server:+.1f} MB")
    assert memory < 20
    assert in_server < 20
