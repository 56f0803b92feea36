import pytest

from tests.support.analysis import findings_in, program
from torchpit.rulekit import Severity


@pytest.fixture
def alarms():
    """The rules of the errors and warnings on a program."""

    def rules_in(*parts):
        findings = findings_in("".join(map(program, parts)))
        return [f.rule for f in findings if f.severity in (Severity.ERROR, Severity.WARNING)]

    return rules_in
