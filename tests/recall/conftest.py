"""Each test gives working code and one edit that breaks it, as the injector would."""

import textwrap

import pytest

from tests.precision.conftest import alarms as alarms


@pytest.fixture
def breaking(alarms):
    """The rules that fire once `old` is replaced, in code that was silent."""

    def rules_after(source, old, new=""):
        source = textwrap.dedent(source)
        assert source.count(old) == 1
        assert alarms(source) == []
        return alarms(source.replace(old, new))

    return rules_after
