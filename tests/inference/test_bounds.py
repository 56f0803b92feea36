"""The least and greatest elements that the analysis claims, against real torch."""

import pytest

from tests.support.analysis import MAIN, program, trace_of
from tests.support.reality import claims_in
from torchpit.facts.bounds import Reach

KNOWN = {
    "torch.tensor([[3, -1], [0, 2]])": (-1, 3, Reach.SURELY),
    "torch.LongTensor([1, 5])": (1, 5, Reach.SURELY),
    "torch.arange(2, 11, 3)": (2, 8, Reach.SURELY),
    "torch.arange(5, 0, -2)": (1, 5, Reach.SURELY),
    "torch.randperm(6)": (0, 5, Reach.SURELY),
    "torch.full((2,), 7)": (7, 7, Reach.SURELY),
    "torch.randint(1, 4, (200,))": (1, 3, Reach.BY_CHANCE),
    "torch.empty(200, dtype=torch.long).random_(3)": (0, 2, Reach.BY_CHANCE),
    "1 + torch.arange(6).view(2, 3).t().clone().int()": (1, 6, Reach.SURELY),
    "torch.arange(6).sub_(2)": (-2, 3, Reach.SURELY),
    "torch.arange(6)[1:3]": (0, 5, Reach.UNKNOWN),
}
FORGOTTEN = [
    "torch.arange(6.0)",
    "torch.arange(300).byte()",
    "torch.arange(6).byte() - 1",
    "torch.arange(6).mul_(2)",
    "5 - torch.arange(3)",
    "torch.arange(6) if input() else torch.arange(1, 7)",
]


def bounds_of(source):
    *_, facts = claims_in([trace_of(source)], MAIN).values()
    return facts.bounds


@pytest.mark.parametrize("expression", KNOWN)
def test_bounds_hold(expression):
    source, names = program(f"torch.manual_seed(0)\nt = {expression}"), {}
    exec(source, names)
    low, high, reach = bounds_of(source)[:3]
    assert (low, high, reach) == KNOWN[expression]
    least, greatest = names["t"].min(), names["t"].max()
    assert low <= least <= greatest <= high
    assert reach is Reach.UNKNOWN or (least, greatest) == (low, high)


@pytest.mark.parametrize("expression", FORGOTTEN)
def test_bounds_are_forgotten(expression):
    assert bounds_of(program(f"t = {expression}")) is None
