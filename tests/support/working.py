"""Code that real torch runs, and on which the analysis must stay silent."""

from tests.support.analysis import findings_in, program
from tests.support.project import Project
from torchpit.rulekit import Severity


def assert_works_with_no_alarm(source, use, folder):
    """Real torch runs `use`, which the analysis does not see."""
    Project(folder, f"{program(source)}\n{use}\n").assert_runs()
    serious = (Severity.ERROR, Severity.WARNING)
    assert [f.message for f in findings_in(program(source)) if f.severity in serious] == []
