"""Whether a line runs on the GPU in a program that chooses its device at run time."""

from __future__ import annotations

import re

from torchpit.rulekit import HAS_CUDA, Fault, conditions, visibility

_ABOUT_DEVICES = re.compile("cuda|gpu|cpu|device", re.IGNORECASE)


def may_run_only_on_cpu(fault: Fault) -> bool:
    """True under a test of the device that the analysis may not have followed."""
    if fault.is_certain or HAS_CUDA in fault.at.guard:
        return False
    tests = (test for site in fault.stack for test in visibility.tests_around(site))
    return conditions.is_unusual(fault.at.guard) or any(
        _ABOUT_DEVICES.search(test.text) for test in tests
    )
