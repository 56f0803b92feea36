import pytest

from tests.support.analysis import program, trace_of
from torchpit.facts.events.core import Backward, Step, ZeroGrad
from torchpit.query import order

SETUP = "model = nn.Linear(2, 2)\nopt = torch.optim.SGD(model.parameters())\n"
BACKWARD, STEP = "model(torch.ones(2)).sum().backward()", "opt.step()"
CLEAR = "def clear():\n    opt.zero_grad()\n"


def is_never_cleared(*lines, after=True, before=True):
    trace = trace_of(program(SETUP + "\n".join(lines) + "\n"))
    backward, step = trace.events(Backward)[0], trace.events(Step)[-1]
    return order.never(
        trace,
        ZeroGrad,
        about=[step.optimizer],
        after=backward if after else None,
        before=step if before else None,
    )


@pytest.mark.parametrize(
    ("earlier", "between", "expected"),
    [
        ("", "", True),
        ("opt.zero_grad()", "", True),
        ("", "opt.zero_grad()", False),
        ("", "if input():\n    opt.zero_grad()", False),
        ("", "opt.zero_grad(", False),
        ("", "mystery(3)", True),
        ("", "mystery(opt)", False),
        ("", "mystery([{'a': opt}])", False),
        ("mystery(opt)", "", True),
        ("mystery(opt)", "mystery(3)", False),
        (CLEAR, "", True),
        (CLEAR, "mystery(clear)", False),
        (CLEAR, "mystery([torch.no_grad()(clear)])", False),
        (CLEAR + "register(clear)", "mystery(3)", False),
        ("register(lambda x: x + 1)", "mystery(3)", True),
    ],
)
def test_a_stretch_between_two_events(earlier, between, expected):
    assert is_never_cleared(earlier, BACKWARD, between, STEP) is expected


def test_an_escape_after_the_stretch_does_not_count():
    assert is_never_cleared(BACKWARD, "mystery(3)", STEP, "mystery(opt)")


def test_a_path_that_excludes_an_end_does_not_count():
    branches = "flag = input()\nif flag:\n    opt.zero_grad()\nif not flag:\n    opt.step()"
    assert is_never_cleared(BACKWARD, branches)


def test_an_open_end_reaches_to_the_start_or_the_end_of_the_script():
    late, early = (BACKWARD, STEP, "opt.zero_grad()"), ("opt.zero_grad()", BACKWARD, STEP)
    assert is_never_cleared(*late, after=False)
    assert not is_never_cleared(*late, before=False)
    assert is_never_cleared(*early, before=False)
    assert not is_never_cleared(*early, after=False)


def test_an_unknown_caller_may_do_anything_before_and_after():
    function = f"def train():\n    {BACKWARD}\n    {STEP}"
    assert is_never_cleared(function)
    assert not is_never_cleared(function, after=False)
    assert not is_never_cleared(function, before=False)


def test_an_unknown_object_is_always_in_reach_of_unknown_code():
    assert not is_never_cleared("opt = mystery()", BACKWARD, "mystery(3)", STEP)


def test_an_object_has_escaped_only_from_the_call_on():
    trace = trace_of(program(SETUP + f"{BACKWARD}\nmystery(opt)\n{STEP}\n"))
    (backward,), (step,) = trace.events(Backward), trace.events(Step)
    assert not order.has_escaped(trace, step.optimizer, backward)
    assert order.has_escaped(trace, step.optimizer, step)
