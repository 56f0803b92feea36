"""What is inside the packaged extension."""

import json
import sys
import zipfile

import pytest

from tests.packaging.shipped import assert_holds_every_source, assert_works
from torchpit import __version__

pytestmark = pytest.mark.vscode

SERVER = "extension/dist/server/"


@pytest.fixture
def archive(vsix):
    with zipfile.ZipFile(vsix) as opened:
        yield opened


def test_it_holds_every_module_and_rule_folder(archive):
    assert_holds_every_source(n.removeprefix(SERVER + "packages/") for n in archive.namelist())


def test_it_has_the_servers_version(archive):
    assert json.loads(archive.read("extension/package.json"))["version"] == __version__


def test_the_server_needs_no_installed_package(archive, tmp_path):
    archive.extractall(tmp_path)
    assert_works([sys.executable, "-I", "-S", tmp_path / SERVER / "launch.py"], tmp_path)
