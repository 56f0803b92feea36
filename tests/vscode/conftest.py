"""Builds the .vsix once, starts VS Code and a browser once, and gives each test a new window."""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.parse
from pathlib import Path

import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect, sync_playwright

from tests.packaging.shipped import ROOT
from tests.vscode.code_server import CodeServer
from tests.vscode.workbench import TIMEOUT_MS, Workbench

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
def vsix(tmp_path_factory, worker_id):
    """One worker builds it for all: a second build would delete the files of the first."""
    if given := os.environ.get("TORCHPIT_VSIX"):
        return Path(given).resolve()
    own = tmp_path_factory.getbasetemp()
    shared = (own if worker_id == "master" else own.parent) / "torchpit.vsix"
    with open(shared.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shared.exists():
            extension = ROOT / "vscode-extension"
            for arguments in (["ci"], ["run", "package"]):
                subprocess.run([tool("npm"), *arguments], cwd=extension, check=True)
            [built] = extension.glob("*.vsix")
            shutil.copy(built, shared)
    return shared


@pytest.fixture(scope="session")
def start_code_server(vsix):
    @contextlib.contextmanager
    def start(search_path, helper):
        # VS Code puts sockets in here, and pytest's own folders have names too long for that.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            server = CodeServer(tool("code-server"), Path(home), search_path)
            server.install(vsix, helper)
            with server.running():
                yield server

    return start


@pytest.fixture(scope="session")
def code_server(start_code_server):
    with start_code_server([Path(sys.base_prefix, "bin"), "/usr/bin", "/bin"], "runners") as server:
        yield server


# Not for the session: Playwright's event loop must be gone before any test that uses asyncio.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"), args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def project(tmp_path):
    return tmp_path / "project"


@pytest.fixture
def open_project(code_server, browser, project, request):
    """A function that writes the given files into `project` and opens it in a new window."""
    output = ROOT / "test-output" / request.node.name  # for screenshots and VS Code's logs
    shutil.rmtree(output, ignore_errors=True)
    context = browser.new_context(
        viewport={"width": 1200, "height": 760},
        locale="en-US",
        permissions=["clipboard-read", "clipboard-write"],
    )
    context.set_default_timeout(TIMEOUT_MS)
    bench = Workbench(context.new_page(), code_server, project, output)

    def open_project(files, settings=None, workspace=None):
        for name, content in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content)
            (project / name).write_text(text, encoding="utf-8")
        code_server.configure(settings or {})
        target = {"workspace": project / workspace} if workspace else {"folder": project}
        bench.page.goto(f"{code_server.url}/?{urllib.parse.urlencode(target)}")
        first_file = bench.page.locator(".explorer-folders-view .monaco-list-row").first
        if workspace:  # VS Code now and then starts without a workspace's folders, and stays so
            try:
                first_file.wait_for(timeout=TIMEOUT_MS / 3)
            except PlaywrightTimeout:
                bench.page.reload()
        first_file.wait_for()
        return bench

    yield open_project
    try:
        bench.screenshot("last")
        shutil.copytree(code_server.logs, output / "logs")
        bench.page.goto("about:blank")  # tells the extension host to stop
    finally:
        context.close()
        code_server.forget_windows()
