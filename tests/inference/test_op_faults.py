"""Faults of elementwise ops, reductions and factories: torch raises if and only if we say so."""

import pytest

from tests.support.analysis import program, trace_of
from torchpit.facts.events.core import ImplicitSoftmaxDim
from torchpit.facts.faults import Fault

SETUP = """
import numpy as np
x = torch.rand(4, 3)
n = torch.tensor([0, 2, 1])
"""
FAILING = {
    "n.mean()": "FloatOpOnInteger",
    "(x > 0).mean()": "FloatOpOnInteger",
    "n.std()": "FloatOpOnInteger",
    "n.norm()": "FloatOpOnInteger",
    "F.softmax(n, dim=0)": "FloatOpOnInteger",
    "F.gelu(n)": "FloatOpOnInteger",
    "n.normal_()": "FloatOpOnInteger",
    "torch.randn_like(n)": "FloatOpOnInteger",
    "n.requires_grad_()": "IntegerRequiresGrad",
    "n.requires_grad = True": "IntegerRequiresGrad",
    "torch.tensor([1, 2], requires_grad=True)": "IntegerRequiresGrad",
    "nn.Parameter(n)": "IntegerRequiresGrad",
    "if x > 0: pass": "TensorAsScalar",
    "y = n or x": "TensorAsScalar",
    "x.sum(0).item()": "TensorAsScalar",
    "int(n)": "TensorAsScalar",
    "float(x)": "TensorAsScalar",
    "torch.tensor([x, x])": "TensorAsScalar",
    "n += 0.5": "ResultCannotBeCast",
    "n /= 2": "ResultCannotBeCast",
    "n.sqrt_()": "ResultCannotBeCast",
    "m = n > 0; m += n": "ResultCannotBeCast",
    "y = torch.zeros(3); y += x": "ResultDoesNotFitTarget",
    "y = torch.zeros(4, 1); y.mul_(x)": "ResultDoesNotFitTarget",
    "y = torch.tensor(0.0); y += x.mean(0)[:1]": "ResultDoesNotFitTarget",
    "torch.zeros(3).copy_(x)": "ResultDoesNotFitTarget",
    "x + torch.ones(4)": "SizesDoNotBroadcast",
    "x.masked_fill(n, 0)": "MaskIsNotBool",
    "torch.where(x, x, x)": "MaskIsNotBool",
    "F.one_hot(x)": "ClassesAreNotLong",
    "F.one_hot(n, 2)": "ClassOutsideOneHot",
    "F.one_hot(n - 1, 3)": "ClassOutsideOneHot",
    "x.sum(2)": "DimOutOfRange",
    "x.softmax(-3)": "DimOutOfRange",
    "torch.max(n, 1)": "DimOutOfRange",
    "F.normalize(x[0])": "DimOutOfRange",
    "torch.zeros(0).max()": "NothingToReduce",
    "torch.sqrt(2.0)": "NotATensor",
    "torch.sigmoid([1.0])": "NotATensor",
    "torch.max((x, x), 1)": "NotATensor",
    "F.relu(np.zeros(3))": "NotATensor",
    "torch.stack([np.zeros(3), np.zeros(3)])": "NotATensor",
    "torch.tensor(np.zeros(3)[::-1])": "NegativeStride",
    "torch.FloatTensor(np.zeros(3)[::-1])": "NegativeStride",
}
WORKING = [
    "n.mean(dtype=torch.float32)",
    "n.sigmoid(), n.exp(), F.relu(n), n.sum(), n.logsumexp(0)",
    "if x.sum() > 0 and x[:1, :1]: pass",
    "int(n[:1]), float(x.mean()), x.max().item()",
    "torch.tensor([x.sum(), x.mean()])",
    "n *= 2; n //= 2; n += True; x += n; x.lt_(0.5)",
    "m = n > 0; m &= n < 2; m *= m",
    "x += torch.ones(3, dtype=torch.float64)",
    "y = 0; y += x",
    "n.copy_(x[0])",
    "n.requires_grad_(False); nn.Parameter(n, requires_grad=False)",
    "x * np.ones(3), x @ np.ones((3, 2), dtype=np.float32)",
    "torch.tensor(1.0).sum(-1), torch.zeros(0, 2).max(1)",
    "F.one_hot(n[:1], 2)",
    "n[1] = 0; F.one_hot(n, 2)",
    "n.data.clamp_(max=1); F.one_hot(n, 2)",
    "n.numpy()[1] = 0; F.one_hot(n, 2)",
    "n.view(-1).zero_(); F.one_hot(n, 2)",
    "torch.clamp(n, max=1, out=n); F.one_hot(n, 2)",
    "F.one_hot(n.clamp(max=1), 2), F.one_hot(n % 2, 2), F.one_hot(n.bool().long(), 2)",
]


def faults_in(line):
    return [type(fault).__name__ for fault in trace_of(program(SETUP + line)).events(Fault)]


@pytest.mark.parametrize("line", FAILING)
def test_a_failing_op_has_its_fault(line):
    with pytest.raises((RuntimeError, TypeError, ValueError, IndexError)):
        exec(program(SETUP + line), {})
    assert faults_in(line) == [FAILING[line]]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("line", WORKING)
def test_a_working_op_has_no_fault(line):
    exec(program(SETUP + line), {})
    assert faults_in(line) == []


@pytest.mark.parametrize(("shape", "axis"), [("4, 3", 1), ("2, 4, 3", 0), ("2, 2, 4, 3", 1)])
def test_softmax_without_dim_records_the_axis_that_torch_picks(shape, axis):
    source, names = program(f"x = torch.rand({shape})\ny = F.softmax(x)\nF.softmax(x, 0)"), {}
    with pytest.warns(UserWarning, match="Implicit dimension"):
        exec(source, names)
    assert names["y"].allclose(names["x"].softmax(axis))
    assert [event.axis for event in trace_of(source).events(ImplicitSoftmaxDim)] == [axis]
