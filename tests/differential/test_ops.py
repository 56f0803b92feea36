"""Every op in the tables against the samples of PyTorch's own `op_db`.

`pytest tests/differential/test_ops.py -k NAME -s` prints what is unknown for one op.
"""

import copy
import itertools
from collections import Counter
from functools import cache

import pytest
import torch

from tests.support.op_entries import ENTRIES
from tests.support.spellings import judge
from torchpit.facts.faults.arguments import NotATensor

# A few ops have thousands of samples, so these are spread evenly over the first `MOST_MADE`.
MOST_MADE = 200
MOST_SAMPLES = 40  # with gradients
MOST_PLAIN_SAMPLES = 3  # of each other dtype
MOST_VARIANT_SAMPLES = 5  # for each further spelling
MOST_RESTRIDED_SAMPLES = 20
MOST_ERRORS = 12
# `op_db` swaps the first two arguments of these, to put a tensor that takes gradients first.
SWAPPED = ("embedding", "embedding_bag", "einsum", "polygamma")

pytestmark = pytest.mark.filterwarnings("ignore")


def spread(samples, count):
    if len(samples) <= count:
        return samples
    return [samples[i * (len(samples) - 1) // (count - 1)] for i in range(count)]


def samples_of(info, most=MOST_MADE):
    torch.manual_seed(0)
    supported = info.supported_dtypes("cpu")
    dtypes = [d for d in (torch.float32, torch.float64, torch.int64, torch.bool) if d in supported]
    for index, dtype in enumerate(dtypes or [torch.complex64]):
        needs_grad = not index and info.supports_autograd and dtype not in (torch.int64, torch.bool)
        made = info.sample_inputs("cpu", dtype, requires_grad=needs_grad)
        made = list(itertools.islice(made, 4 * MOST_PLAIN_SAMPLES if index else most))
        yield from spread(made, MOST_PLAIN_SAMPLES if index else MOST_SAMPLES)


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


def verdicts_on(spelling, samples):
    for sample in samples:
        args = (sample.input, *sample.args)
        if spelling.rpartition(".")[2] in SWAPPED:
            args = (args[1], args[0], *args[2:])
        verdict, _ = judge(spelling, args, sample.kwargs)
        if verdict is not None:
            is_notable = verdict.wrong or verdict.unknown
            yield f"{spelling}: {sample.summary()}" if is_notable else "", verdict


@cache
def verdicts_of(name):
    """For the samples as they are in the first spelling that takes them, and for all else."""
    info, spellings = ENTRIES[name]
    samples, main, others = list(samples_of(info)), [], []
    restrided = list(filter(None, map(with_swapped_strides, samples)))
    for spelling in spellings:
        if main:
            others += verdicts_on(spelling, spread(samples + restrided, MOST_VARIANT_SAMPLES))
        else:
            main += verdicts_on(spelling, samples)
            others += verdicts_on(spelling, spread(restrided, MOST_RESTRIDED_SAMPLES))
    return main, others


@pytest.mark.parametrize("name", ENTRIES)
def test_no_fact_is_wrong(name):
    main, others = verdicts_of(name)
    unknown = Counter(fact for _, verdict in main for fact in verdict.unknown)
    if unknown:
        example = next(summary for summary, verdict in main if verdict.unknown)
        print(f"\n{name}: unknown of {len(main)}: {dict(unknown)}; as {example}")
    wrong = [f"{summary}: {verdict.wrong}" for summary, verdict in main + others if verdict.wrong]
    assert main
    assert not wrong, "\n".join(wrong[:5])


def test_nearly_all_samples_of_at_least_300_ops_are_known():
    """Sizes that depend on the data count as unknown, as do layouts that depend on the back end."""
    unknowns = [verdict.unknown for name in ENTRIES for _, verdict in verdicts_of(name)[0]]
    fully_known = sum(not facts for facts in unknowns) / len(unknowns)
    typed = sum(facts <= {"contiguity", "saved"} for facts in unknowns) / len(unknowns)
    ops = {info.name for info, _ in ENTRIES.values()}
    print(f"\n{len(unknowns)} samples of {len(ops)} ops: {fully_known:.1%} fully known,", end=" ")
    print(f"{typed:.1%} with a known shape and dtype")
    assert len(ops) >= 300
    assert fully_known >= 0.95


def test_an_error_input_gets_a_fault_only_if_torch_raises():
    wrong, found = [], Counter()
    for name, (info, spellings) in ENTRIES.items():
        errors = info.error_inputs("cpu") if info.error_inputs_func else ()
        for error in itertools.islice(errors, MOST_ERRORS):
            sample = error.sample_input
            verdict, faults = judge(spellings[0], (sample.input, *sample.args), sample.kwargs)
            found.update(type(fault).__name__ for fault in faults)
            if verdict is not None and verdict.wrong:
                wrong.append(f"{name}: {sample.summary()}: {verdict.wrong}")
    assert not wrong, "\n".join(wrong)
    assert found["DimOutOfRange"] >= 20


def test_a_non_tensor_gets_a_fault_only_if_torch_raises():
    wrong, found = [], 0
    for name, (info, spellings) in ENTRIES.items():
        sample = next(samples_of(info, most=1))
        args = (sample.input, *sample.args)
        places = [at for at, arg in enumerate(args) if isinstance(arg, torch.Tensor)]
        for at in places if spellings[0].startswith("torch.") else places[1:]:
            for other in (1.0, [1.0], args[at].detach().numpy()):
                changed = (*args[:at], other, *args[at + 1 :])
                verdict, faults = judge(spellings[0], changed, sample.kwargs)
                is_found = any(isinstance(fault, NotATensor) for fault in faults)
                found += is_found
                if is_found and verdict is not None:
                    wrong.append(f"{name}: a {type(other).__name__} as argument {at}")
    assert not wrong, "\n".join(wrong)
    assert found >= 500
