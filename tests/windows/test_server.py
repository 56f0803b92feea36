import asyncio

import pytest
import pytest_asyncio
import pytest_lsp

from tests.cli.programs import HELPER, HIDDEN_VIEW, USES_HELPER, contiguous, crash_log, write
from tests.lsp.editor import Editor

pytestmark = [pytest.mark.windows, pytest.mark.asyncio]


class VSCode(Editor):
    def uri(self, name):
        """It spells the drive in its own way."""
        return super().uri(name).replace("file:///Z:", "file:///z%3A")


@pytest_asyncio.fixture
async def editor(windows, project):
    command = [*windows.torchpit, "server"]
    client = await pytest_lsp.ClientServerConfig(command, server_env=windows.environment).start()
    editor = VSCode(client, windows.path(project))
    await editor.start()
    yield editor
    await client.shutdown_session()
    await client.stop()
    assert not [entry.message for entry in client.log_messages if "Traceback" in entry.message]


async def test_a_finding_through_an_import_and_its_fix(editor, project):
    write(project, helper=HELPER, main=USES_HELPER)
    helper = HELPER.replace("\n", "\r\n")
    editor.open("main.py", USES_HELPER)
    editor.open("helper.py", helper)
    assert await editor.squiggles("helper.py") == [(2, "view-non-contiguous", "source")]
    [fix] = [one for one in await editor.actions("helper.py") if "contiguous()" in one.title]
    assert await editor.apply("helper.py", fix) == contiguous(helper)


async def test_a_crash_comes_from_run_and_goes_with_a_good_run(editor, windows, project):
    write(
        project,
        train=HIDDEN_VIEW,
        replay="import sys\nlog = sys.stdin.buffer.read()\n"
        "sys.stderr.buffer.write(log)\nsys.exit(bool(log))",
    )
    editor.open("train.py", HIDDEN_VIEW)
    script = str(windows.path(project / "train.py"))
    log = crash_log(HIDDEN_VIEW, "/job").replace("/job/train.py", script).encode()
    command = [*windows.torchpit, "run", "--", "python", "replay.py"]

    await asyncio.to_thread(windows.run, *command, cwd=project, stdin=log)
    await editor.wait_for_diagnostics("train.py")
    assert await editor.squiggles("train.py") == [(4, "view-non-contiguous", "traceback")]
    await asyncio.to_thread(windows.run, *command, cwd=project)
    await editor.wait_until_clear("train.py")
    [inbox] = windows.prefix.glob("drive_c/users/*/AppData/Local/torchpit/**/runs/*")
    assert list(inbox.iterdir()) == []
