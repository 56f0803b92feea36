"""Each snippet runs under real torch, which raises exactly where the analysis has a fault."""

import jaxtyping
import pytest
import torch
from torch import nn

from tests.support.analysis import program, trace_of
from torchpit.facts.faults import Fault

NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(2, 2)
    def forward(self, x):
        return self.fc(x)
x = torch.ones(3, 2)
w = torch.ones(3, 2, requires_grad=True)
"""
FUNCTION = """
class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        ctx.save_for_backward(value)
        return value * 2
    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0]
h = w + 1
y = Twice.apply(h).sum()
"""
TWO_PASSES = """
net = Net()
optimizer = torch.optim.SGD({}, lr=0.1)
loss = net(w).sum()
loss.backward(retain_graph=True)
optimizer.step()
loss.backward()
"""
FAILING = [
    ("class A(nn.Module):\n def __init__(self): self.fc = Net()\nA()", "AssignedBeforeInit"),
    ("class A(nn.Module):\n def foward(self, x): return x\nA()(x)", "ForwardMissing"),
    ("nn.ModuleList([Net()])(x)", "ForwardMissing"),
    ("nn.DataParallel(Net()).fc", "AttributeBehindWrapper"),
    ("torch.optim.SGD(nn.ReLU().parameters(), lr=0.1)", "NoParameters"),
    ("torch.optim.Adam([w * 0.1])", "NonLeafOptimized"),
    ("torch.optim.Adam([w]).add_param_group({'params': w * 2})", "NonLeafOptimized"),
    ("import copy\nn = Net()\nn.last = n(x)\ncopy.deepcopy(n)", "NonLeafCopied"),
    (FUNCTION + "y.backward()\ny.backward()", "GraphAlreadyFreed"),
    (FUNCTION + "h += 1\ny.backward()", "SavedTensorChanged"),
    (TWO_PASSES.format("[{'params': net.parameters()}]"), "SavedTensorChanged"),
    (TWO_PASSES.format("net.named_parameters()"), "SavedTensorChanged"),
]
WORKING = [
    "class A(nn.Module):\n def __init__(self): self.n = 1; super().__init__(); self.a = Net()\nA()",
    "class A(nn.Module):\n def __init__(self, **k): super().__init__(**k); self.a = Net()\n"
    "A(**eval('{}'))",
    "m = nn.DataParallel(Net())\nm.module.fc, m.device_ids, getattr(m, 'fc', None)",
    "m = nn.DataParallel(Net())\ntry: m.fc\nexcept AttributeError: m.module.fc",
    "torch.compile(Net()).fc",
    "class Base(nn.Module):\n def build(self): pass\n def __init__(self):\n  super().__init__()\n"
    "  self.build()\n  torch.optim.Adam(self.parameters())\n  self(x)",
    "class A(Net):\n def forward(self, x): return self.fc(x.cuda())",
    "h = w * 2\nh.retain_grad()\ntorch.optim.Adam([h])",
    "m = nn.Module()\neval('lambda m: m.add_module(\"a\", Net())')(m)\n"
    "torch.optim.Adam(m.parameters())",
    "import copy\nn = Net()\ncopy.deepcopy(n)(x).sum().backward()\nn(x).sum().backward()",
    "kept = []\nw.register_hook(kept.append)\nw.sum().backward()\ntorch.stack(kept)",
    "kept = []\nw.register_hook(lambda g: kept.append(g))\nw.sum().backward()\ntorch.stack(kept)",
    TWO_PASSES.format("[x.clone()] + [p for p in net.parameters() if eval('False')]"),
    "from torch.utils.checkpoint import checkpoint\nn = Net()\n"
    "y = checkpoint(n, w, use_reentrant=False).sum()\n"
    "with torch.no_grad(): n.fc.weight.add_(1)\ny.backward()",
]


def faults_in(source):
    return [
        type(fault).__name__ for fault in trace_of(source).events(Fault) if not fault.at.is_handled
    ]


@pytest.mark.parametrize(("snippet", "fault"), FAILING)
def test_a_fault_is_an_error_in_torch(snippet, fault):
    source = program(NET + snippet)
    with pytest.raises((AttributeError, RuntimeError, ValueError)):
        exec(source, {})
    assert faults_in(source) == [fault]


@pytest.mark.parametrize("snippet", WORKING)
def test_working_code_has_no_fault(snippet):
    source = program(NET + snippet)
    exec(source, {})
    assert faults_in(source) == []


def test_no_attribute_of_a_real_wrapper_is_reported_missing():
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        real = nn.parallel.DistributedDataParallel(nn.Linear(1, 1))
    finally:
        torch.distributed.destroy_process_group()
    for kind, wrapper in [
        ("parallel.DistributedDataParallel", real),
        ("DataParallel", nn.DataParallel(real.module)),
    ]:
        names = [name for name in dir(wrapper) if not name.startswith("_")]
        lines = ["class A(nn.Module):", *(f" {name} = 0" for name in names)]
        lines += [f"m = nn.{kind}(A())", *(f"m.{name}" for name in names)]
        assert faults_in(program("\n".join(lines))) == []


@pytest.mark.parametrize(
    ("family", "axes", "shapes", "dtype"),
    [
        ("Float", ["b 3", "b"], [(2, 3), (2,)], "float32"),
        ("Float", ["b 3", "b"], [(2, 3), (4,)], "float32"),
        ("Float", ["b 3", "b"], [(2, 4), (2,)], "float32"),
        ("Float", ["b 3", "b"], [(2,), (2,)], "float32"),
        ("Float", ["n n", ""], [(2, 3), ()], "float32"),
        ("Float", ["*b c", "*b"], [(2, 3, 4), (2, 3)], "float16"),
        ("Float", ["*b c", "*b"], [(2, 3, 4), (2, 4)], "float32"),
        ("Float", ["*b c", "*b"], [(2, 3, 4), (2,)], "float32"),
        ("Float", ["... c", "c ..."], [(2, 3, 4), (4, 9)], "float32"),
        ("Float", ["#b _", "#b _c _c"], [(1, 3), (4, 5, 6)], "float32"),
        ("Float", ["*#b", "*#b"], [(1, 3), (2, 4, 3)], "float32"),
        ("Float", ["n", "2*n n-1 rows=4"], [(3,), (6, 2, 4)], "float32"),
        ("Float", ["n", "n+1"], [(3,), (3,)], "float32"),
        *(
            (family, ["n", "n"], [(1,), (1,)], dtype)
            for family in ("Float", "Int", "Integer", "Bool", "Real", "Num", "Float32", "Shaped")
            for dtype in ("bfloat16", "int64", "uint8", "bool")
        ),
    ],
)
def test_an_annotation_is_contradicted_where_jaxtyping_says_so(family, axes, shapes, dtype):
    with jaxtyping.jaxtyped("context"):
        fits = all(
            isinstance(
                torch.zeros(shape, dtype=getattr(torch, dtype)),
                getattr(jaxtyping, family)[torch.Tensor, own],
            )
            for own, shape in zip(axes, shapes, strict=True)
        )
    first, second = (f"{family}[torch.Tensor, {own!r}]" for own in axes)
    a, b = (f"torch.zeros({shape}, dtype=torch.{dtype})" for shape in shapes)
    for code in (
        f"def f(a: {first}, b: {second}): pass\nf({a}, {b})",
        f"def f(a: {first}) -> {second}: return {b}\nf({a})",
    ):
        faults = faults_in(program(f"from jaxtyping import {family}\n{code}"))
        assert set(faults) == (set() if fits else {"AnnotationContradicted"})
