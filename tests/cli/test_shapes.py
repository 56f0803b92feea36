import json

import pytest

from tests.support.programs import MODEL, TRAIN


@pytest.fixture(autouse=True)
def project(tmp_path):
    (tmp_path / "model.py").write_text(MODEL, encoding="utf-8")
    (tmp_path / "train.py").write_text(TRAIN)


def test_json_has_one_entry_for_each_tensor_assigned_to_a_name(torchpit):
    done = torchpit("shapes", "model.py", "--output-format", "json")
    maps, top, bottom = json.loads(done.stdout)
    assert done.returncode == 0
    assert maps == {
        "line": 12,
        "name": "maps",
        "shape": ["batch", 16, 6, 6],
        "dtype": "float32",
        "device": "cuda",
        "requires_grad": True,
        "contiguous": True,
    }
    assert (top["name"], bottom["name"], top["contiguous"]) == ("top", "bottom", False)


def test_without_a_caller_what_is_not_known_is_null(torchpit, tmp_path):
    (tmp_path / "train.py").unlink()
    maps = json.loads(torchpit("shapes", "model.py", "--output-format", "json").stdout)[0]
    assert (maps["shape"], maps["requires_grad"]) == (None, True)


def test_text_is_the_source_with_comments(torchpit):
    note = "  # float32 [batch, 10] · cuda · requires grad"
    lines = torchpit("shapes", "train.py").stdout.splitlines()
    assert lines[8] == TRAIN.splitlines()[8] + note
    assert [line.partition("  # ")[0] for line in lines] == TRAIN.splitlines()


def test_a_script_in_another_folder_of_a_src_layout_is_found(torchpit, tmp_path):
    for folder in ("src/pkg", "scripts"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "src/pkg/__init__.py").write_text("from .model import Net\n")
    (tmp_path / "model.py").rename(tmp_path / "src/pkg/model.py")
    (tmp_path / "train.py").unlink()
    (tmp_path / "scripts/train.py").write_text(TRAIN.replace("from model", "from pkg"))
    assert "[batch, 16, 6, 6]" in torchpit("shapes", "src/pkg/model.py").stdout


@pytest.mark.parametrize(
    ("name", "cause"), [("missing.py", "No such file"), (".", "one Python file")]
)
def test_bad_input_names_its_cause(torchpit, name, cause):
    done = torchpit("shapes", name)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
