"""Random patterns against real einops: shape, strides, and whether it raises."""

import math
import os
import random
from collections import Counter

import einops
import torch

from tests.support.mirror import Mirror, Verdict
from torchpit.models.kit.registry import lookup

SEEDS = range(int(os.environ.get("PROPERTY_SEEDS", "400")))


def grouped(rng, names):
    groups = []
    for name in names:
        if groups and rng.random() < 0.35:
            groups[-1].append(name)
        else:
            groups += [[name], *[[]] * (rng.random() < 0.1)]
    return groups


def written(groups):
    return " ".join(group[0] if len(group) == 1 else f"({' '.join(group)})" for group in groups)


def random_call(rng):
    operation = rng.choice(["rearrange", "repeat", "reduce"])
    sizes = {name: rng.randint(1, 3) for name in ["a", "b", "c", "rows"][: rng.randint(1, 4)]}
    left, names = grouped(rng, sizes), rng.sample(list(sizes), len(sizes))
    shape = [math.prod(sizes[name] for name in group) for group in left]
    given = {name: sizes[name] for group in left for name in group[1:]}
    if operation == "repeat":
        names.insert(rng.randint(0, len(names)), rng.choice(["2", "new"]))
        given.update({"new": 3} if "new" in names else {})
    if operation == "reduce" or rng.random() < 0.05:
        names.pop()
    if rng.random() < 0.3:
        at = rng.randint(0, len(left))
        left.insert(at, ["..."])
        shape[at:at] = [2] * rng.randint(0, 2)
        names.insert(rng.randint(0, len(names)), "...")
    if rng.random() < 0.15:
        shape[-1:] = rng.choice([[5], [5, 5]])
    tensor = torch.zeros(shape[::-1]).permute(*reversed(range(len(shape))))
    tensor = tensor.contiguous() if rng.random() < 0.7 else tensor
    reduction = [rng.choice(["sum", "mean", "max", "min", "prod"])] * (operation == "reduce")
    pattern = f"{written(left)} -> {written(grouped(rng, names))}"
    return operation, [tensor, pattern, *reduction], given


def test_patterns_agree_with_einops():
    seen = Counter()
    for seed in SEEDS:
        operation, args, given = random_call(random.Random(seed))
        mirror, verdict = Mirror(), Verdict()
        claimed = mirror.run(lookup(f"einops.{operation}"), args, given)
        context = (operation, args[0].shape, args[0].stride(), *args[1:], given)
        try:
            real = getattr(einops, operation)(*args, **given)
        except einops.EinopsError:
            assert [type(fault).__name__ for fault in mirror.faults] == ["PatternDoesNotFit"], (
                context
            )
            seen["raises"] += 1
            continue
        mirror.compare(claimed, real, verdict)
        assert (mirror.faults, verdict.wrong) == ([], []), context
        assert verdict.unknown <= {"contiguity"}, context
        seen[None if verdict.unknown else real.is_contiguous()] += 1
    assert min(seen["raises"], seen[True], seen[False]) > len(SEEDS) / 20
