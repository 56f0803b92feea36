"""Fixes a project on disk, as `check --fix` does."""

from tests.support.project import EVERY_RULE
from torchpit.check.fixing import fix
from torchpit.source.snapshot import Snapshot


def fix_project(project, *, unsafe=False):
    """Checks `main.py` alone, so that the other scripts are unseen callers. Gives the repairs."""
    editable = set(project.folder.glob("*.py"))
    snapshot = Snapshot([project.folder])
    result = fix(snapshot, [project.script], EVERY_RULE, editable=editable, unsafe=unsafe)
    assert result.report.failures == []
    for path, text in result.texts.items():
        path.write_bytes(text.encode())
    return result.repairs
