"""Tracebacks of cells, from a notebook that a real kernel has run and in older layouts."""

import io
import json

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

from tests.support.notebooks import code, markdown, notebook_json
from torchpit.check.analyzer import check, explain
from torchpit.edits.text import apply_edits
from torchpit.evidence.crashes.live import LiveReader
from torchpit.evidence.crashes.model import CellId, Execution
from torchpit.evidence.crashes.reader import read_crashes
from torchpit.project.settings import Settings
from torchpit.source.ipynb import read_cells, write_cells
from torchpit.source.notebooks import Cell
from torchpit.source.snapshot import Snapshot

NET = """\
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)
    def forward(self, x):
        return self.fc(x)"""
WORKER = """\
class Pairs:
    def __len__(self):
        return 2
    def __getitem__(self, i):
        return torch.zeros(2, 3) @ torch.zeros(2, 3)
loader = torch.utils.data.DataLoader(Pairs(), num_workers=1, multiprocessing_context="fork")
batches = list(loader)"""
CELLS = [
    markdown("# We once saw RuntimeError: out of luck"),
    "import asyncio, torch\nfrom torch import nn\n%load_ext autoreload\nawait asyncio.sleep(0)",
    NET,
    "\n\nnet = Net()\n!echo hello\nnet(torch.zeros(3, 5))",
    "%%time\nx = torch.zeros(2, 3).t()\nx.view(-1)",
    "files = !echo a\n%time y = x.view(6)",
    "%%capture\nx.view(-1)",
    "nn.functional.mse_loss(torch.zeros(3, 1), torch.zeros(3))",
    WORKER,
]
FOUND = [
    ("matmul-shape-mismatch", 3, 4),
    ("view-non-contiguous", 5, 3),
    ("view-non-contiguous", 6, 2),
    ("view-non-contiguous", 7, 2),
    ("loss-shape-mismatch", 8, 1),
    ("matmul-shape-mismatch", 9, 5),
]
NOT_CONTIGUOUS = "RuntimeError: view size is not compatible with input tensor's size and stride\n"


def execute(path):
    notebook = nbformat.read(path, 4)
    config = Config({"KernelManager": {"transport": "ipc", "ip": str(path.parent / "k")}})
    NotebookClient(notebook, allow_errors=True, timeout=600, config=config).execute()
    nbformat.write(notebook, path)


def errors_in(path):
    cells = json.loads(path.read_bytes())["cells"]
    return {
        number: "\n".join(output["traceback"])
        for number, cell in enumerate(cells, 1)
        for output in cell.get("outputs", ())
        if output["output_type"] == "error"
    }


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    path = tmp_path_factory.mktemp("nb") / "lesson.ipynb"
    path.write_text(notebook_json(*CELLS))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(path.parent / ".ipython"))
        execute(path)
        yield path


def places(report, snapshot):
    assert report.failures == []
    found = []
    for finding in report.findings:
        at = finding.span and snapshot.read(finding.span.path).notebook.to_cell(finding.span.start)
        found.append((finding.rule, at and at.cell, at and at.position.line))
    return found


def explained(text, snapshot, path=None):
    return explain(snapshot, read_crashes(io.BytesIO(text.encode()), path=path), Settings())


def test_each_output_maps_to_its_cell_and_the_analysis_joins_in(executed):
    snapshot = Snapshot([executed.parent])
    report = explained(executed.read_text(encoding="utf-8"), snapshot, executed)
    assert places(report, snapshot) == FOUND
    assert all(finding.fixes for finding in report.findings[:5])


def test_check_foretells_what_the_kernel_printed(executed):
    snapshot = Snapshot([executed.parent])
    assert places(check(snapshot, [executed], Settings()), snapshot) == FOUND


def test_a_pasted_traceback_finds_its_notebook(executed):
    snapshot = Snapshot([executed.parent])
    pasted = [places(explained(text, snapshot), snapshot) for text in errors_in(executed).values()]
    assert pasted == [[found] for found in FOUND if found[0] != "loss-shape-mismatch"]


def test_the_server_names_the_cell_of_an_unsaved_notebook(executed, tmp_path):
    path = tmp_path / "Untitled.ipynb"
    cells = [Cell(cell.number + 10, cell.source) for cell in read_cells(executed.read_text())]
    snapshot = Snapshot([tmp_path], {path: cells})
    reader = LiveReader(Execution("1", cell=CellId(str(path), 17)))
    crashes = reader.feed(errors_in(executed)[7]) + reader.finish()
    assert places(explain(snapshot, crashes, Settings()), snapshot) == [(FOUND[3][0], 17, 2)]


def test_the_fixed_cells_run(executed):
    snapshot = Snapshot([executed.parent])
    file = snapshot.read(executed)
    findings = explained(executed.read_text(encoding="utf-8"), snapshot, executed).findings
    edits = [edit for finding in findings[:4] for edit in finding.fixes[0].resolve()]
    cells = file.notebook.with_text(apply_edits(file.text, edits)).cells
    mended = executed.parent / ".mended.ipynb"
    mended.write_bytes(write_cells(executed.read_bytes(), cells))
    assert errors_in(mended) == errors_in(executed)
    execute(mended)
    assert list(errors_in(mended)) == [9]


def workspace(tmp_path, **notebooks):
    buffers = {tmp_path / f"{name}.ipynb": notebook_json(*c) for name, c in notebooks.items()}
    return Snapshot([tmp_path], buffers)


VIEWS = ["import torch", "x = torch.zeros(2, 3).t()\nx.view(-1)"]


@pytest.mark.parametrize(
    "place",
    [
        "<ipython-input-7-0a1b2c3d4e5f> in <module>()",
        "<ipython-input-7-0a1b2c3d4e5f> in <cell line: 2>()",
        "/tmp/ipython-input-1234567.py in <cell line: 0>()",
        "/tmp/ipykernel_23/1234567.py in <module>",
        r"~\AppData\Local\Temp\ipykernel_23\1234567.py in <module>",
        "Input In [7], in <cell line: 2>()",
        "/home/kim/a.ipynb Cell 2' in <cell line: 2>()",
        "/home/kim/a.ipynb Cell 2 line 2",
        "File <command-1234>:2",
    ],
)
def test_older_names_of_a_cell(place, tmp_path):
    text = f"{place}\n      1 x = torch.zeros(2, 3).t()\n----> 2 x.view(-1)\n\n{NOT_CONTIGUOUS}"
    snapshot = workspace(tmp_path, a=VIEWS, b=["import torch", "x.view(-1)"])
    assert places(explained(text, snapshot), snapshot) == [("view-non-contiguous", 2, 2)]


PASTED = f"Cell In[7], line 2\n----> 2 x.view(-1)\n\n{NOT_CONTIGUOUS}"


@pytest.mark.parametrize(
    "notebooks",
    [{"a": VIEWS, "b": VIEWS}, {"a": [*VIEWS, VIEWS[1]]}, {"a": ["import torch", "x.view(-1)"]}],
    ids=["two notebooks", "two cells", "another line"],
)
def test_a_paste_that_leaves_doubt_has_no_place(notebooks, tmp_path):
    snapshot = workspace(tmp_path, **notebooks)
    assert places(explained(PASTED, snapshot), snapshot) == [("view-non-contiguous", None, None)]


def test_the_execution_count_tells_equal_cells_apart(tmp_path):
    snapshot = workspace(tmp_path, a=[*VIEWS, code(VIEWS[1], execution_count=7)])
    assert places(explained(PASTED, snapshot), snapshot) == [("view-non-contiguous", 3, 2)]


def saved_with(traceback, source, tmp_path):
    error = {"output_type": "error", "traceback": traceback.splitlines()}
    cells = ["import torch", code(source, outputs=[error]), VIEWS[1]]
    snapshot = workspace(tmp_path, a=cells)
    return snapshot, explained(notebook_json(*cells), snapshot, tmp_path / "a.ipynb")


def test_a_cell_that_was_edited_after_its_run_gets_no_fix(tmp_path):
    snapshot, report = saved_with(PASTED, "x = torch.zeros(2, 3).t()\nx.view(6)", tmp_path)
    assert places(report, snapshot) == [("view-non-contiguous", None, None)]
    assert "changed since the run" in report.findings[0].message
    assert not report.findings[0].fixes


def test_a_freed_graph_may_come_of_running_the_cell_again(tmp_path):
    traceback = "Cell In[7], line 1\n----> 1 loss.backward()\n\nRuntimeError: Trying to backward through the graph a second time"
    _, report = saved_with(traceback, "loss.backward()", tmp_path)
    assert "when this cell last ran" in report.findings[0].message


def test_older_ipython_prints_no_line_under_time_so_the_analysis_finds_it(tmp_path):
    traceback = f"<timed exec> in <module>\n\n{NOT_CONTIGUOUS}"
    snapshot, report = saved_with(traceback, f"%%time\n{VIEWS[1]}", tmp_path)
    assert places(report, snapshot) == [("view-non-contiguous", 2, 3)]
    snapshot, report = saved_with(traceback, "%%time\nunseen()", tmp_path)
    assert places(report, snapshot) == [("view-non-contiguous", 2, 1)]
