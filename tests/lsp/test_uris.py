import os
from pathlib import Path

import pytest

from torchpit.lsp.uris import file_path, path_name


@pytest.mark.parametrize(
    ("uri", "path"),
    [
        ("file:///c%3A/My%20Work/train.py", r"C:\My Work\train.py"),  # VS Code
        ("file:///C:/work/100%25.py", r"C:\work\100%.py"),
        ("file:/d:/%E6%A8%A1.py", r"D:\模.py"),  # Java
        ("file://C:/work/a.py", r"C:\work\a.py"),
        ("file://wsl.localhost/Ubuntu/a.py", r"\\wsl.localhost\Ubuntu\a.py"),
        ("file://localhost/C:/a.py", r"C:\a.py"),
    ],
)
def test_windows_uris(uri, path):
    assert path_name(uri, is_windows=True) == path


@pytest.mark.parametrize(
    ("uri", "path"),
    [
        ("file:///a b/c+d;e#1?.py", "/a b/c+d;e#1?.py"),
        ("FILE://localhost/%2541.py", "/%41.py"),
        ("file:///c:/a.py", "/c:/a.py"),
        ("file:///a%00.py", None),
        ("file://", None),
        ("untitled:Untitled-1", None),
    ],
)
def test_other_uris(uri, path):
    assert path_name(uri, is_windows=False) == path


@pytest.mark.parametrize("name", ["模 型.py", "50%25 #1?.py", os.fsdecode(b"caf\xe9.py")])
def test_a_path_survives_the_way_to_the_client_and_back(name):
    path = Path.cwd() / name
    assert file_path(path.as_uri()) == path
