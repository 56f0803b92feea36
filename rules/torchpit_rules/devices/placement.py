"""Whether a line runs on the GPU in a program that chooses its device at run time."""

from __future__ import annotations

from torchpit.query import Site, assumptions, faults, symbols, syntax
from torchpit.rulekit import Context

RUNS_ON_GPU = assumptions.guess("this line runs where there is a GPU")
_ASK_FOR_DEVICE = ("cuda", "mps", "accelerator", "is_cuda", "is_cpu", "device", "device_count")
_DEVICES = ("cpu", "cuda", "cuda:0", "gpu", "mps")


def may_run_only_on_cpu(fault: faults.Fault, ctx: Context) -> bool:
    """True under a test of the device that the analysis may not have followed."""
    if assumptions.ON_A_GPU not in fault.assumptions or assumptions.HAS_CUDA in fault.at.guard:
        return False
    unusual = [test.condition for test in fault.at.guard if test.usually is False]
    if any(one.parts or not one.assumptions for one in unusual):
        return True
    around = {outer for site in fault.stack for outer in (site, *syntax.ancestors(site))}
    tests = list({test for site in around for test in syntax.tests_around(site)})
    tests += [one.written[0] for one in unusual if one.written]
    flags = [flag for test in tests for flag in syntax.flags_in(test)]
    code = [*tests, *symbols.code_behind(flags)]
    if symbols.attributes(code, *_ASK_FOR_DEVICE) or symbols.strings(code, *_DEVICES):
        return True
    return any(_picks_device(flag, around, ctx) for flag in flags)


def _picks_device(flag: Site, around: set[Site], ctx: Context) -> bool:
    """A test of it moves something, in another arm than those `around` the fault."""
    name, files = symbols.name_of(flag), ctx.trace.files
    for use in (*symbols.variables(files, name), *symbols.attributes(files, name)):
        arms = syntax.arms_under(use) or []
        own = {one for arm in arms if arm in around for one in (arm, *syntax.block_of(arm))}
        others = [arm for arm in arms if arm not in own]
        if symbols.calls(others, "cuda", "cpu", "to") or symbols.strings(others, *_DEVICES):
            return True
    return False
