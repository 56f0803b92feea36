"""Analyses source text in this process, as the server does for an unsaved buffer."""

import textwrap
from pathlib import Path

from torchpit.check.analyzer import check
from torchpit.edits.text import apply_edits
from torchpit.interpreter.entries import interpret
from torchpit.project.settings import Settings
from torchpit.query.trace import Trace
from torchpit.source.snapshot import Snapshot, absolute

ROOT = absolute("/project")
MAIN = ROOT / "main.py"
IMPORTS = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


def program(source):
    """Indented test text, with the usual imports above it."""
    return IMPORTS + textwrap.dedent(source).lstrip("\n")


def snapshot_of(source, **modules):
    buffers = {ROOT / f"{name}.py": text for name, text in modules.items()}
    return Snapshot([ROOT], {MAIN: source, **buffers})


def trace_of(source, **modules):
    snapshot = snapshot_of(source, **modules)
    return Trace(interpret(snapshot, snapshot.read(MAIN), lambda: False))


def findings_in(source, **modules):
    report = check(snapshot_of(source, **modules), [MAIN], Settings(select=("ALL",)))
    assert report.failures == []
    assert report.skipped == []
    return report.findings


def fixed(source, fix, path: Path = MAIN):
    edits = [edit for edit in fix.resolve() if edit.span.path == path]
    assert edits
    return apply_edits(source, edits)


def always_raises(fault):
    """Whenever its line runs with these values."""
    return fault.raises and not fault.assumptions
