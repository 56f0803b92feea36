"""Whether a line runs on the GPU in a program that chooses its device at run time."""

from __future__ import annotations

import re

from torchpit.query import assumptions, faults, symbols, syntax

RUNS_ON_GPU = assumptions.guess("this line runs where there is a GPU")
_ABOUT_DEVICES = re.compile("cuda|gpu|cpu|device|accel", re.IGNORECASE)


def may_run_only_on_cpu(fault: faults.Fault) -> bool:
    """True under a test of the device that the analysis may not have followed."""
    if assumptions.ON_A_GPU not in fault.assumptions or assumptions.HAS_CUDA in fault.at.guard:
        return False
    around = (outer for site in fault.stack for outer in (site, *syntax.ancestors(site)))
    tests = {test for site in around for test in syntax.tests_around(site)}
    unusual = (test.condition for test in fault.at.guard if test.usually is False)
    # A flag that only picks the task, such as `--evaluate`, says nothing of the device.
    flags = (
        assumptions.in_words(c.assumptions) if c.assumptions and not c.parts else "device"
        for c in unusual
    )
    return any(map(_ABOUT_DEVICES.search, (*flags, *symbols.names(tests))))
