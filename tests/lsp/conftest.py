import os
import sys

import pytest
import pytest_asyncio
import pytest_lsp

from tests.lsp.editor import Editor

# Set this to try the server on another Python, or with another pygls.
PYTHON = os.environ.get("TORCHPIT_TEST_PYTHON", sys.executable)


@pytest.fixture
def server_environment(tmp_path_factory):
    home = str(tmp_path_factory.mktemp("home"))  # where `torchpit run` hands crashes over
    return {**os.environ, "HOME": home, "USERPROFILE": home}


@pytest_asyncio.fixture
async def new_editor(tmp_path, server_environment):
    """An editor that has yet to send `initialize`."""
    command = [PYTHON, "-m", "torchpit", "server"]
    client = await pytest_lsp.ClientServerConfig(command, server_env=server_environment).start()
    yield Editor(client, tmp_path)
    await client.shutdown_session()
    await client.stop()
    assert not [entry.message for entry in client.log_messages if "Traceback" in entry.message]


@pytest_asyncio.fixture
async def editor(new_editor):
    await new_editor.start()
    return new_editor
