import json

import pytest

from tests.support.notebooks import markdown, notebook_json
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
        "conditions": ["as called from `train.py`"],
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


def test_the_summary_is_a_tree_of_layers(torchpit):
    assert torchpit("shapes", "train.py", "--summary").stdout == (
        "net at train.py:7\n"
        "Layer           Output             Parameters\n"
        "Net             [batch, 10]             5,930\n"
        "├ conv: Conv2d  [batch, 16, 6, 6]         160\n"
        "└ head: Linear  [batch, 10]             5,770\n"
        "input [batch, 1, 8, 8] · 5,930 parameters\n"
    )


def test_the_summary_as_json(torchpit):
    [net] = json.loads(torchpit("shapes", "model.py", "--summary", "--output-format=json").stdout)
    assert (net["line"], net["name"], net["class"], net["parameters"]) == (5, None, "Net", 5930)
    assert net["layers"][1] == {
        "name": "head",
        "class": "Linear",
        "repeats": 1,
        "inputs": [["batch", 576]],
        "outputs": [[["batch", 10]]],
        "parameters": 5770,
        "trainable_parameters": 5770,
        "layers": [],
    }


def test_names_in_the_summary_cannot_steer_the_terminal(torchpit, tmp_path):
    source = "from torch import nn\nnet = nn.ModuleDict({'\\x1b[2J\\n名': nn.Linear(1, 1)})\n"
    (tmp_path / "odd.py").write_text(source, encoding="utf-8")
    assert "└ \\x1b[2J\\n名: Linear" in torchpit("shapes", "odd.py", "--summary").stdout


def test_a_file_without_a_model_says_so(torchpit, tmp_path):
    (tmp_path / "plain.py").write_text("import torch\n")
    done = torchpit("shapes", "plain.py", "--summary")
    assert (done.returncode, done.stdout) == (0, "")
    assert "found no model" in done.stderr


def test_in_a_notebook_lines_count_within_cells(torchpit, tmp_path):
    cells = [
        markdown("# Try"),
        "import torch\nfrom model import Net",
        "%time 1\nnet = Net()\ny = net(torch.ones(2, 1, 8, 8))",
    ]
    (tmp_path / "try.ipynb").write_text(notebook_json(*cells))
    lines = torchpit("shapes", "try.ipynb").stdout.splitlines()
    assert lines[3:5] == ["# %% cell 3", "%time 1"]
    assert "8, 8))  # float32 [2, 10]" in lines[-1]
    [y] = json.loads(torchpit("shapes", "try.ipynb", "--output-format=json").stdout)
    assert (y["cell"], y["line"], y["shape"]) == (3, 3, [2, 10])
    assert "net at try.ipynb:cell 3:2\n" in torchpit("shapes", "try.ipynb", "--summary").stdout
