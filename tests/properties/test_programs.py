"""Random programs: what the analysis predicts happens, and what it claims is true.

Set PROPERTY_SEEDS to try more programs, and pass `-s` to see the share of errors predicted.
"""

import os
import re
from collections import Counter
from functools import cache

import pytest

from tests.properties.programs import Program
from tests.support.analysis import MAIN, always_raises, trace_of
from tests.support.reality import claims_in, contradictions
from torchpit.facts.faults import Fault

SEEDS = range(int(os.environ.get("PROPERTY_SEEDS", "700")))
FREED, STALE = "backward through the graph a second time", "modified by an inplace operation"
OUTDATED = "its base or another view of its base has been modified"
# For each kind of line, what torch names first if the line has two errors.
EARLIER_CHECKS = {
    r"\] = |[+*]= |copy_": "leaf Variable that requires grad|modified inplace|too many indices",
    r"backward|autograd": "only for scalar outputs|refers to a single memory location",
}
MESSAGES = {
    # A graph can be both freed and stale, and torch names whichever it meets first.
    "GraphAlreadyFreed": f"{FREED}|{STALE}",
    "SavedTensorChanged": f"{STALE}|{OUTDATED}",
    "RootNeedsNoGrad": "does not require grad and does not have a grad_fn",
    "RootIsNotScalar": "only for scalar outputs",
    "InputNotDifferentiable": "appears to not have been used|Tensors? .*does not require grad",
    "LeafWritten": "leaf Variable that requires grad",
    "SealedViewWritten": f"is being modified inplace|{OUTDATED}",
    "SealedViewOutdated": OUTDATED,
    "StridesForbidView": "view size is not compatible",
    "ElementCountDiffers": "is invalid for input of size",
    "DimOutOfRange": "Dimension out of range",
    "WrongAxisCount": "too many indices|cannot be applied to a 0-dim|number of dimensions in the tensor input",
    "ScalarIndexed": "invalid index of a 0-dim tensor",
    "SizesDoNotBroadcast": "must match the (existing )?size|broadcast|number of sizes provided",
    "InnerSizesDiffer": "cannot be multiplied|size mismatch|batch2 tensor|inconsistent tensor size",
    "JoinedShapesDiffer": "Sizes of tensors must match|stack expects each tensor",
    "PatternDoesNotFit": r"einsum\(\)",
    "IndexIsNotInteger": "used as indices must be|Expected dtype int32",
    "IndexOutOfRange": "out of bounds|out of range",
    "DTypesDiffer": "same dtype|expected scalar type|dtype to be equal|mixed dtype",
    "WeightDTypeDiffers": "same dtype|should be the same|mixed dtype|expected scalar type",
    "FeaturesDiffer": "channels|normalized_shape|running_mean",
    "RankDiffers": "normalized_shape|at least 1D",
    "ResultDoesNotFitTarget": "match the broadcast shape",
    "SingleValuePerChannel": "more than 1 value per channel",
}
COMMON = [
    "GraphAlreadyFreed",
    "SavedTensorChanged",
    "RootNeedsNoGrad",
    "InputNotDifferentiable",
    "LeafWritten",
    "SealedViewWritten",
    "StridesForbidView",
    "ElementCountDiffers",
    "DimOutOfRange",
    "WrongAxisCount",
    "SizesDoNotBroadcast",
    "InnerSizesDiffer",
    "IndexOutOfRange",
]


def disagreements(program, trace):
    faults = [fault for fault in trace.events(Fault) if always_raises(fault)]
    for fault in faults:
        if program.error is None or fault.site.line != len(program.lines):
            yield f"line {fault.site.line} runs, though {type(fault).__name__} is predicted"
    expected = [MESSAGES[type(fault).__name__] for fault in faults]
    if expected:
        expected += [m for kind, m in EARLIER_CHECKS.items() if re.search(kind, program.lines[-1])]
    if expected and program.error and not re.search("|".join(expected), program.error):
        yield f"{[type(fault).__name__ for fault in faults]} is really: {program.error}"
    # A line that fails unforeseen may teach the analysis a rank that its operand lacks.
    claims = claims_in([trace], MAIN) if faults or not program.error else {}
    for (line, name), real in program.facts.items():
        if claims.get((line, name)) is not None:
            yield from (
                f"line {line}: {wrong}" for wrong in contradictions(claims[line, name], real)
            )


written = cache(Program)


@cache
def outcomes():
    """For each seed: the real error, the faults predicted, and what is wrong."""
    results = []
    for seed in SEEDS:
        program = written(seed)
        trace = trace_of(program.source)
        wrong = [f"seed {seed}: {it}\n{program.source}" for it in disagreements(program, trace)]
        results.append((program.error, {type(f).__name__ for f in trace.events(Fault)}, wrong))
    return results


def test_real_torch_agrees_with_every_prediction():
    wrong = [problem for _, _, problems in outcomes() for problem in problems]
    assert not wrong, "\n".join(wrong[:3])


@pytest.mark.parametrize("keeps_rank", [True, False], ids=["sizes", "ranks"])
def test_hiding_sizes_or_ranks_makes_nothing_wrong(keeps_rank):
    for seed in SEEDS[: len(SEEDS) // 2]:
        program = written(seed)
        source = program.with_inputs_hidden(keeps_rank)
        assert source != program.source
        assert not list(disagreements(program, trace_of(source))), f"seed {seed}\n{source}"


def test_each_common_fault_is_predicted():
    counts = Counter(name for _, names, _ in outcomes() for name in names)
    assert [name for name in COMMON if counts[name] < 3] == []


def test_most_errors_are_predicted():
    failing = [bool(names) for error, names, _ in outcomes() if error is not None]
    print(f"\n{sum(failing)} of {len(failing)} errors predicted, in {len(SEEDS)} programs")
    assert len(SEEDS) / 10 < len(failing) < len(SEEDS)
    assert sum(failing) > 0.8 * len(failing)
