"""A random chain of views, then a random `view`: with the sizes known, and with them hidden."""

import os
import random
from collections import Counter
from itertools import product

import torch

from tests.properties.statements import regrouped
from tests.support.analysis import always_raises, trace_of
from torchpit.facts.faults import Fault
from torchpit.facts.faults.shapes import StridesForbidView

SEEDS = range(int(os.environ.get("PROPERTY_SEEDS", "300")))
NAMES = "abcd"


def chain(rng, rank):
    """Steps that suit any sizes, and the rank that they leave."""
    steps = []
    for _ in range(rng.randint(1, 3)):
        axis = rng.randrange(rank)
        before = ":, " * axis
        options = [
            (f".permute({rng.sample(range(rank), rank)})", 0),
            (f".transpose({axis}, -1)", 0),
            (f"[{before}{rng.choice(['1:', ':-1', '::2', ':1'])}]", 0),
            (f"[{before}None].expand({[*[-1] * axis, 2, *[-1] * (rank - axis)]})", 1),
            (f"[{before}None]", 1),
        ]
        step, change = rng.choice(options + [(f"[{before}0]", -1)] * (rank > 2))
        steps.append(step)
        rank += change
    return "".join(steps), rank


def outcome(source, **names):
    """Whether the `view` is refused; None if something else raises, or nothing is left."""
    names["torch"] = torch
    try:
        exec(source, names)
    except (RuntimeError, IndexError) as error:
        return "view size is not compatible" in str(error) or None
    return False if names["x"].numel() else None


def predicted(source):
    faults = trace_of(f"import torch\n{source}").events(Fault)
    assert all(isinstance(fault, StridesForbidView) for fault in faults), source
    return faults[0] if faults else None


def test_with_known_sizes_the_verdict_is_torchs():
    verdicts = Counter()
    for seed in SEEDS:
        rng = random.Random(seed)
        shape = [rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(2, 4))]
        made = f"torch.zeros({shape}){chain(rng, len(shape))[0]}"
        if outcome(f"x = {made}") is None:
            continue
        source = f"x = {made}\nx.view({regrouped(rng, eval(made).shape)})\n"
        fault, is_refused = predicted(source), outcome(source)
        assert (fault is not None) == is_refused, source
        assert fault is None or always_raises(fault), source
        verdicts[is_refused] += 1
    assert min(verdicts[True], verdicts[False]) > len(SEEDS) / 10


def merged_sizes(rng, rank):
    groups = [[0]]
    for axis in range(1, rank):
        if rng.random() < 0.5:
            groups.append([])
        groups[-1].append(axis)
    sizes = [" * ".join(f"x.size({axis})" for axis in group) for group in groups]
    if rng.random() < 0.5:
        sizes[rng.randrange(len(sizes))] = "-1"
    return ", ".join(sizes)


def test_with_hidden_sizes_a_predicted_refusal_happens():
    verdicts = Counter()
    for seed in SEEDS:
        rng = random.Random(seed)
        shape = [rng.choice([name, name, "3"]) for name in NAMES[: rng.randint(2, 4)]]
        steps, rank = chain(rng, len(shape))
        body = f"x = torch.zeros({', '.join(shape)}){steps}\nx.view({merged_sizes(rng, rank)})\n"
        fault = predicted(f"a, b, c, d = torch.load('data.pt').contiguous().shape\n{body}")
        verdicts[fault and always_raises(fault)] += 1
        choices = list(product([1, 2, 3, 4, 5], repeat=len(NAMES)))
        for sizes in rng.sample(choices, 25) if fault else ():
            names = dict(zip(NAMES, sizes, strict=True))
            if outcome(body, **names) is False:
                assert not always_raises(fault), f"{names}\n{body}"
                exec(body, namespace := {**names, "torch": torch})
                assert 1 in (*sizes, *namespace["x"].shape), f"{names}\n{body}"
    assert verdicts[True] > len(SEEDS) / 100
    assert min(verdicts[False], verdicts[None]) > len(SEEDS) / 10
