"""However a file was saved, it gives the findings and the fixes of the clean one."""

import io

import pytest

from tests.crashes.samples import TRACEBACK, read
from torchpit.check.analyzer import check
from torchpit.edits.text import apply_edits
from torchpit.evidence.crashes.reader import read_crashes
from torchpit.project.settings import Settings
from torchpit.source.snapshot import Snapshot

CLEAN = '''\
# A model
import torch
from torch import nn

class Net(nn.Module):
    """Two
    lines."""
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)
    # gap
    def forward(self, image):
        return self.fc(image)

def other():
    pass

Net()(torch.zeros(3, 5))
name = "plain"; flat = torch.zeros(2, 3).t().view(-1)
'''
FILES = {
    "clean": CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "mixed ends": CLEAN.replace("\n", "\r\n", 7).encode(),
    "no last end": CLEAN.rstrip().encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "gbk": CLEAN.replace("A model", "coding: gbk").replace("plain", "模型").encode("gbk"),
    "latin-1": CLEAN.replace("A model", "coding=latin-1").replace("plain", "é").encode("latin-1"),
    "tabs": CLEAN.replace("    ", "\t").encode(),
    "form feeds": CLEAN.replace("    # gap", "\f").replace("plain", "\f\u2028\x85").encode(),
    "names": CLEAN.replace("image", "图像")
    .replace("name", "größe")
    .replace("plain", "🔥")
    .encode(),
    "newer syntax": CLEAN.replace("def other():", "def other[T = int, **P]() !-> T:").encode(),
    "newer string": CLEAN.replace("    pass", '    return z"{a["b"]}"').encode(),
    "broken statement": CLEAN.replace("    pass", "    x = (1 +").encode(),
    "unclosed docstring": CLEAN.replace("    pass", '    """Typing').encode(),
}


def found_in(path):
    snapshot = Snapshot([path.parent])
    report = check(snapshot, [path], Settings())
    assert (report.failures, report.skipped) == ([], [])
    return snapshot.read(path), report.findings


@pytest.mark.parametrize("data", FILES.values(), ids=FILES)
def test_same_findings_and_fixes(data, tmp_path):
    path = tmp_path / "my 100% 模型 #1" / "train (copy) %20é.py"
    path.parent.mkdir()
    path.write_bytes(data)
    file, findings = found_in(path)
    marked = [(f.span.start.line, file.lines.between(*f.span[1:])) for f in findings]
    assert marked == [(10, "4"), (19, "view(-1)")]
    edits = [edit for finding in findings for edit in finding.fixes[0].resolve()]
    expected = file.text.replace("(4, 2)", "(5, 2)").replace(".view", ".contiguous().view")
    assert apply_edits(file.text, edits) == expected


LOG = "轮次 1: 100%|██████| 9/9\n" + TRACEBACK
LOGS = {
    "crlf": LOG.replace("\n", "\r\n").encode(),
    "cr": LOG.replace("\n", "\r").encode(),
    "crcrlf": LOG.replace("\n", "\r\r\n").encode(),
    "no last end": LOG.rstrip().encode(),
    "trailing spaces": LOG.replace("\n", "  \n").encode(),
    "after a hole of NULs": b"x\n" * 2000 + bytes(5000) + LOG.encode(),
    **{name: LOG.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gbk")},
}


@pytest.mark.parametrize("data", LOGS.values(), ids=LOGS)
def test_same_crash(data):
    assert read_crashes(io.BytesIO(data)) == read(TRACEBACK)
