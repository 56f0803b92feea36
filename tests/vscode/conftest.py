"""Builds the .vsix once, and gives each test a fresh VS Code with it installed."""

import contextlib
import shutil
import subprocess
import tempfile
import urllib.parse
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.packaging.shipped import ROOT
from tests.vscode.code_server import CodeServer
from tests.vscode.workbench import Workbench

TIMEOUT_MS = 90_000
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def tool(name):
    found = shutil.which(ROOT / ".tools" / name / "bin" / name) or shutil.which(name)
    if found is None:
        pytest.fail(f"`{name}` is not installed; docs/vscode.md lists what these tests need")
    return Path(found)


@pytest.fixture(scope="session")
def vsix():
    extension = ROOT / "vscode-extension"
    for arguments in (["ci"], ["run", "package"]):
        subprocess.run([tool("npm"), *arguments], cwd=extension, check=True)
    [built] = extension.glob("*.vsix")
    return built


@pytest.fixture
def output(request):
    """Where the test's screenshots and VS Code's logs are left."""
    folder = ROOT / "test-output" / request.node.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def code_server(vsix, output):
    # VS Code puts sockets in here, and pytest's own folders have names too long for that.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        server = CodeServer(tool("code-server"), Path(home))
        server.install(vsix)
        yield server
        shutil.copytree(server.logs, output / "logs")


@pytest.fixture
def open_project(code_server, output, tmp_path):
    """A function that writes the given files into a folder and opens it in a new window."""
    expect.set_options(timeout=TIMEOUT_MS)
    with contextlib.ExitStack() as stack:

        def open_project(files):
            project = tmp_path / "project"
            project.mkdir()
            for name, text in files.items():
                (project / name).write_text(text, encoding="utf-8")
            url = stack.enter_context(code_server.running())
            chromium = stack.enter_context(sync_playwright()).chromium
            browser = chromium.launch(executable_path=tool("chromium"), args=CHROMIUM_FLAGS)
            stack.callback(browser.close)
            page = browser.new_page(viewport={"width": 1200, "height": 760}, locale="en-US")
            page.set_default_timeout(TIMEOUT_MS)
            bench = Workbench(page, output)
            stack.callback(bench.screenshot, "last")
            page.goto(f"{url}/?folder={urllib.parse.quote(str(project))}")
            page.locator(".explorer-folders-view .monaco-list-row").first.wait_for()
            return bench

        yield open_project
