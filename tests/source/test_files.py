import pytest

from torchpit.source.files import UnreadableSource, decode_source
from torchpit.source.snapshot import Snapshot, python_files_under


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"\xef\xbb\xbfx = 1\r\n", "x = 1\r\n"),
        ("# coding: gbk\nx = '模'\n".encode("gbk"), "# coding: gbk\nx = '模'\n"),
        (b"#!python\r# coding: latin-1\rx = '\xe9'\r", "#!python\r# coding: latin-1\rx = 'é'\r"),
    ],
)
def test_decodes_as_python_does(data, text):
    assert decode_source(data) == text


@pytest.mark.parametrize(
    ("data", "cause"),
    [("x = 1".encode("utf-16"), "UTF-16"), (b"\n\nx = '\xe9'", "decoded"), (b"# coding: no", "no")],
)
def test_names_why_a_file_cannot_be_read(data, cause):
    with pytest.raises(UnreadableSource, match=cause):
        decode_source(data)


def test_a_buffer_wins_over_the_disk(tmp_path):
    (tmp_path / "a.py").write_text("on disk")
    assert (
        Snapshot([tmp_path], {tmp_path / "a.py": "unsaved"}).read(tmp_path / "a.py").text
        == "unsaved"
    )


def test_discovery_skips_environments_and_hidden_folders(tmp_path):
    for name in ("a.py", "pkg/b.py", ".git/c.py", "env/pyvenv.cfg", "env/d.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in python_files_under(tmp_path)] == ["a.py", "b.py"]
