import json

import pytest

from tests.support.notebooks import code, markdown, notebook_json

OUTPUTS = [{"output_type": "stream", "name": "stdout", "text": ["y.view(6) é 1.10\n"]}]


TRACEBACK = [
    "-" * 75,
    "RuntimeError                              Traceback (most recent call last)",
    "Cell In[2], line 1\n----> 1 flat = y.view(6)\n",
    "RuntimeError: view size is not compatible with input tensor's size and stride",
]


def notebook(last="flat = y.view(6)"):
    return notebook_json(
        markdown("# Title\n\ntext"),
        code("%matplotlib inline\nimport torch\ny = torch.ones(2, 3).t()", outputs=OUTPUTS),
        f"# 名\n{last}",
    )


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.ipynb").write_bytes(notebook().encode())
    return tmp_path / "a.ipynb"


def test_json_counts_lines_within_cells(command, file):
    [finding] = json.loads(command("check", "--output-format", "json").stdout)
    places = [finding, *finding["related"], *finding["fixes"][0]["edits"]]
    assert [(at["file"], at["cell"], at["line"]) for at in places] == [
        ("a.ipynb", 3, 2),
        ("a.ipynb", 2, 3),
        ("a.ipynb", 3, 2),
    ]


def test_text_names_each_cell(command, file):
    lines = command("check").stdout.splitlines()
    assert [line for line in lines if "a.ipynb" in line or "view(6)" in line] == [
        " --> a.ipynb:cell 3:2:8",
        " 2 | flat = y.view(6)",
        " ::: a.ipynb:cell 2:3:22",
        " ::: a.ipynb:cell 3",
        " 2 - flat = y.view(6)",
        " 2 + flat = y.contiguous().view(6)",
    ]
    assert command("check", "--output-format", "concise").stdout.startswith("a.ipynb:cell 3:2:8: ")
    assert ",file=a.ipynb::a.ipynb:cell 3:2:8" in command("check", "--output-format=github").stdout


def test_a_syntax_error_is_named_by_its_cell(command, file):
    file.write_bytes(notebook("flat = 1 +").encode())
    assert "a.ipynb:cell 3:2: left out" in command("check").stderr


def test_diff_is_one_of_the_cell(command, file):
    assert command("check", "--diff").stdout.expandtabs(0).splitlines() == [
        "--- a.ipynb:cell 3",
        "+++ a.ipynb:cell 3",
        "@@ -1,2 +1,2 @@",
        " # 名",
        "-flat = y.view(6)",
        "+flat = y.contiguous().view(6)",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: json.dumps(json.loads(text), separators=(",", ":")).encode(),
    ],
    ids=["jupyter", "windows", "colab"],
)
def test_fix_changes_no_other_byte(command, file, saved):
    before, after = saved(notebook()), saved(notebook("flat = y.contiguous().view(6)"))
    assert command("check", "--fix", "--stdin-filename", "b.ipynb", stdin=before).raw == after
    file.write_bytes(before)
    assert command("check", "--fix").returncode == 0
    assert file.read_bytes() == after


def test_add_ignores(command, file):
    command("check", "--add-ignores")
    expected = notebook("flat = y.view(6)  # torchpit: ignore[view-non-contiguous]")
    assert file.read_bytes() == expected.encode()
    assert command("check").returncode == 0


def test_explain_fixes_an_executed_notebook_and_keeps_its_traceback(command, file):
    error = {"output_type": "error", "ename": "RuntimeError", "evalue": "", "traceback": TRACEBACK}

    def executed(last):
        hidden = 'import torch\ny = eval("torch.ones(2, 3).t()")'
        return notebook_json(hidden, code(last, outputs=[error], execution_count=2)).encode()

    file.write_bytes(executed("flat = y.view(6)"))
    [finding] = json.loads(command("explain", "a.ipynb", "--output-format", "json").stdout)
    assert (finding["file"], finding["cell"], finding["line"]) == ("a.ipynb", 2, 1)
    assert command("explain", "a.ipynb", "--fix").returncode == 0
    assert file.read_bytes() == executed("flat = y.contiguous().view(6)")
