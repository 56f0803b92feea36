"""Every op in the tables against the samples of PyTorch's own `op_db`.

`pytest tests/differential/test_ops.py -k NAME -s` prints what is unknown for one op.
"""

import copy
import itertools
import warnings
from collections import Counter
from functools import cache

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

from tests.support.mirror import Mirror, Verdict, run_saving
from torchpit.domain.heap import ABSENT
from torchpit.domain.objects import Native
from torchpit.library.classes import TENSOR
from torchpit.library.registry import lookup

MOST_SAMPLES = 60  # of one op, dtype and layout; a few ops have thousands


def described(info):
    """The row for an entry, in its function form or else its method form."""
    function = lookup(f"torch.{info.name}")
    if isinstance(function, Native):
        return function
    method = TENSOR.find(info.name)
    return None if method is ABSENT else getattr(method, "function", method)


OPS = [info for info in op_db if described(info) is not None]


def name_of(info):
    return f"{info.name}.{info.variant_test_name}".rstrip(".")


def samples_of(info):
    torch.manual_seed(0)
    for dtype in (torch.float32, torch.float64, torch.int64, torch.bool):
        if dtype in info.supported_dtypes("cpu"):
            needs_grad = dtype is torch.float32 and info.supports_autograd
            samples = info.sample_inputs("cpu", dtype, requires_grad=needs_grad)
            for sample in itertools.islice(samples, MOST_SAMPLES if needs_grad else 6):
                yield sample
                if needs_grad and (transposed := with_swapped_strides(sample)):
                    yield transposed


def with_swapped_strides(sample):
    tensor = sample.input
    if not isinstance(tensor, torch.Tensor) or tensor.dim() < 2 or tensor.layout != torch.strided:
        return None
    # With four dimensions this is channels-last.
    swapped = tensor.detach().movedim(1, -1).contiguous().movedim(-1, 1)
    if tensor.dim() == 2:
        swapped = tensor.detach().t().contiguous().t()
    twin = copy.copy(sample)
    twin.input = swapped.requires_grad_(tensor.requires_grad)
    return twin


def judge(info, sample):
    """None if torch itself rejects the sample."""
    args, mirror, verdict = (sample.input, *sample.args), Mirror(), Verdict()
    claimed = mirror.run(described(info), args, sample.kwargs)
    try:
        real, saved = run_saving(info.op, args, sample.kwargs)
    except Exception:
        return None
    verdict.wrong += [f"{type(fault).__name__}, though torch succeeds" for fault in mirror.faults]
    mirror.compare(claimed, real, verdict)
    first = next(iter(tree_leaves(real)), None)
    while not isinstance(real, torch.Tensor) and getattr(claimed, "items", None):
        claimed = claimed.items[0]
    if isinstance(first, torch.Tensor):
        mirror.compare_saved(claimed, first, saved, verdict)
    return verdict


@cache
def verdicts_of(index):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        judged = (
            (sample.summary(), judge(OPS[index], sample)) for sample in samples_of(OPS[index])
        )
        return [(summary, verdict) for summary, verdict in judged if verdict is not None]


@pytest.mark.parametrize("index", range(len(OPS)), ids=[name_of(info) for info in OPS])
def test_no_fact_is_wrong(index):
    verdicts = verdicts_of(index)
    unknown = Counter(fact for _, verdict in verdicts for fact in verdict.unknown)
    if unknown:
        example = next(summary for summary, verdict in verdicts if verdict.unknown)
        print(f"\n{name_of(OPS[index])}: unknown of {len(verdicts)}: {dict(unknown)}; as {example}")
    wrong = [f"{summary}: {verdict.wrong}" for summary, verdict in verdicts if verdict.wrong]
    assert verdicts
    assert not wrong, "\n".join(wrong[:5])
