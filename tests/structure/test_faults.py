"""Faults of products, joins, subscripts and patterns, each beside a near miss that runs."""

from contextlib import nullcontext

import pytest

from tests.support.analysis import program, trace_of
from torchpit.facts.faults import Fault

SETUP = """
import pickle
from einops import rearrange, reduce, repeat
x = torch.zeros(2, 3)
w = torch.ones(2, 4, requires_grad=True)
h = w * 2
opaque = nn.Linear(3, 8)(pickle.loads(pickle.dumps(x)))
"""
CASES = [
    ("InnerSizesDiffer", "x @ x", "x @ x.t()"),
    ("InnerSizesDiffer", "opaque @ w", "opaque @ torch.zeros(8)"),
    ("InnerSizesDiffer", "torch.bmm(x[None], x[None])", "torch.bmm(x[None], x[None].mT)"),
    ("DTypesDiffer", "x @ x.t().double()", "with torch.autocast('cpu'): x @ x.t().bfloat16()"),
    ("JoinedShapesDiffer", "torch.cat([x, w])", "torch.cat([x, w], 1)"),
    ("JoinedShapesDiffer", "torch.cat([x, x[0]])", "torch.cat([x, torch.zeros(0)])"),
    ("JoinedShapesDiffer", "torch.stack([opaque, x])", "torch.cat([opaque, x], 1)"),
    ("NotATensor", "torch.cat([x, [1.0]])", "torch.cat((x, x))"),
    ("WrongAxisCount", "x[0, 0, 0]", "x[0, None, 0]"),
    ("WrongAxisCount", "x.permute(0, 2, 1)", "x.permute(1, 0)"),
    ("DimOutOfRange", "torch.cat([x, x], 2)", "torch.stack([x, x], 2)"),
    ("SizesDoNotBroadcast", "x.expand(4, 3)", "x.expand(4, -1, 3)"),
    ("SizesDoNotBroadcast", "x[0] = torch.zeros(2)", "x[0] = torch.zeros(1, 1, 3)"),
    ("IndexIsNotInteger", "x[torch.zeros(2)]", "x[torch.zeros(2).bool()]"),
    ("IndexIsNotInteger", "x.gather(1, x)", "x.gather(1, x.int())"),
    ("IndexOutOfRange", "x[2]", "x[-2]"),
    ("IndexOutOfRange", "x[:, [0, 3]]", "x[2:, [0, 3]]"),
    ("IndexOutOfRange", "x[torch.arange(3)]", "x[torch.arange(3)[:2]]"),
    ("ScalarIndexed", "x.sum()[0]", "x.sum()[None]"),
    ("PatternDoesNotFit", "torch.einsum('ij,ij', x, w)", "torch.einsum('ij,ij', x, w[:, :1])"),
    ("PatternDoesNotFit", "torch.einsum('ijk->i', x)", "torch.einsum('...k->k', x)"),
    ("PatternDoesNotFit", "rearrange(x, 'a b c -> c b a')", "rearrange(x, 'a b ... -> ... b a')"),
    ("PatternDoesNotFit", "reduce(x, 'a (b 2) -> a b', 'max')", "reduce(w, 'a (b 2) -> a', 'max')"),
    ("PatternDoesNotFit", "repeat(x, 'a b -> a b c')", "repeat(x, 'a b -> a b 4')"),
    ("SealedViewWritten", "h.chunk(2)[0].relu_()", "h.tensor_split(2)[0].relu_()"),
    ("SealedViewWritten", "for row in h: row += 1", "for row in x: row += 1"),
    ("SealedViewWritten", "with torch.no_grad(): v = h[0]\nv += 1", "v = h[0]\nv += 1"),
    ("SealedViewOutdated", "a, b = h.unbind()\nh += 1\na * 2", "a, b = h.unbind()\nh += 1"),
    (
        "InputNotDifferentiable",
        "torch.autograd.grad(h.sum(), x)",
        "torch.autograd.grad(h.sum(), w)",
    ),
    (
        "InputNotDifferentiable",
        "torch.autograd.grad(h.sum(), w.detach().requires_grad_())",
        "torch.autograd.grad(h.sum(), w.detach().requires_grad_(), allow_unused=True)",
    ),
]


def faults_in(source):
    return [(type(fault).__name__, fault.site.line) for fault in trace_of(source).events(Fault)]


@pytest.mark.parametrize(("fault", "bad", "good"), CASES, ids=[case[1] for case in CASES])
def test_the_fault_is_real_and_the_near_miss_is_silent(fault, bad, good):
    source = program(SETUP) + bad
    assert set(faults_in(source)) == {(fault, source.count("\n") + 1)}
    with pytest.raises((RuntimeError, IndexError, TypeError)):
        exec(source, {})
    assert faults_in(program(SETUP) + good) == []
    exec(program(SETUP) + good, {})


@pytest.mark.parametrize(
    ("line", "is_fault"),
    [
        ("cpu[gpu]", True),
        ("gpu[cpu]", False),
        ("cpu[gpu[0]]", False),
        ("gpu.gather(0, cpu)", True),
        ("gpu.index_select(0, cpu)", True),
        ("torch.cat([gpu, cpu])", True),
    ],
)
def test_which_devices_an_index_may_have(line, is_fault):
    source = program("cpu = torch.arange(3)\ngpu = cpu.cuda()\n") + line
    assert [name for name, _ in faults_in(source)] == ["DevicesDiffer"] * is_fault


@pytest.mark.parametrize(("write", "is_freed"), [("v += 1", True), ("v.transpose_(0, 0)", False)])
def test_a_write_through_a_view_runs_backward_once(write, is_freed):
    source = program(SETUP) + f"v = (w + 1)[0]\n{write}\nv.sum().backward()\nv.sum().backward()"
    assert [name for name, _ in faults_in(source)] == ["GraphAlreadyFreed"] * is_freed
    with pytest.raises(RuntimeError, match="second time") if is_freed else nullcontext():
        exec(source, {})


def test_the_alternatives_of_a_list_are_not_compared():
    source = program("""
        import random
        parts = [torch.zeros(2, 3)] if random.random() < 0.5 else [torch.zeros(2, 4)] * 2
        torch.cat(parts)
        more = []
        if random.random() < 0.5:
            more += [torch.zeros(3), torch.zeros(3)]
        else:
            more.append(torch.zeros(4, 4))
        torch.stack(more)
    """)
    assert faults_in(source) == []
    exec(source, {})
