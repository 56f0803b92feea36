"""After `--fix --unsafe-fixes`, a program is right, or still has its finding.

Each program asserts what its author meant. An assertion may fail only while the finding stands.
"""

import pytest

from tests.support.analysis import findings_in, fixed, program
from tests.support.fixing import fix_project
from tests.support.project import Project

DATA = """
import copy
import numpy as np
x = torch.randn(32, 2)
labels = (x[:, 0] > 0).long()
"""
SOFTMAX = "model = nn.Sequential(nn.Linear(2, 2), nn.Softmax(dim=1))\n"
SCORER = (
    "model = nn.Linear(2, 1)\nmodel.weight.data = torch.tensor([[9.0, 0]])\nmodel.bias.data *= 0\n"
)
MODEL = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(2, 2), nn.Linear(2, 1)
    def forward(self, x):
        return self.last({})
model = Net()
model(x).sum().backward()
assert model.first.weight.grad is not None
"""

# The rule, the program, and a part of it once it is mended.
MENDED = {
    "probabilities read after nll_loss": (
        "activation-before-loss",
        f"""{SOFTMAX}loss = F.nll_loss(model(x), labels)
assert torch.isclose(loss, F.cross_entropy(model[0](x), labels))
assert model(x).max(1).values.min() >= 0.5""",
        "model(x).clamp_min(1e-30).log(), labels",
    ),
    "probabilities printed after cross_entropy": (
        "activation-before-loss",
        f"""{SOFTMAX}loss = F.cross_entropy(model(x), labels)
assert torch.isclose(loss, F.cross_entropy(model[0](x), labels))
print(model(x)[0])""",
        ".log(), labels",
    ),
    "only the order of the classes is read": (
        "activation-before-loss",
        f"""{SOFTMAX}loss = F.cross_entropy(model(x), labels)
_, best = torch.max(model(x).data, 1)
assert torch.equal(best, model(x).argmax(1))""",
        "nn.Identity()",
    ),
    "a function that nothing here calls may get the model": (
        "activation-before-loss",
        f"""{SOFTMAX}F.cross_entropy(model(x), labels)
def surest(network):
    return network(x).max()
assert 0.5 <= eval("surest(model)") <= 1""",
        ".log(), labels",
    ),
    "the model goes to unknown code": (
        "activation-before-loss",
        f"""{SOFTMAX}F.cross_entropy(model(x), labels)
assert eval("lambda network: network(x).sum().round()")(model) == 32""",
        ".log(), labels",
    ),
    "a sigmoid under a threshold": (
        "activation-before-loss",
        """chances = torch.sigmoid(x[:, 0])
loss = F.binary_cross_entropy_with_logits(chances, labels.float())
assert torch.isclose(loss, F.binary_cross_entropy(chances, labels.float()))
assert torch.equal((chances > 0.5).long(), labels)""",
        "chances.logit(",
    ),
    "an optional tensor": (
        "tensor-as-scalar",
        """def shift(x, by=None):
    if by:
        x = x + by
    return x
assert shift(torch.ones(2), torch.ones(2)).sum() == 4""",
        "by is not None",
    ),
    "an assertion about every element": (
        "tensor-as-scalar",
        "assert x.abs() >= 0",
        ">= 0).all()",
    ),
    "an indexed loss": (
        "tensor-as-scalar",
        """w = torch.ones(2, requires_grad=True)
error = w.sum()
(error[0] + w.mean()).backward()
assert w.grad[0] == 1.5""",
        "(error + w",
    ),
    "a parameter that is scaled and returned": (
        "float-op-on-integer",
        """def scale(image):
    image /= 4
    return image.data
image = torch.full((2,), 4)
image = scale(image)
assert image.max() == 1""",
        "image = image / 4",
    ),
    "a cast that cuts off fractions": (
        "float-op-on-integer",
        "assert torch.full((2,), 1.5).long().mean() == 1",
        ".long().float()",
    ),
    "a cast to flags": (
        "float-op-on-integer",
        "assert torch.tensor([0, 6]).bool().mean() == 0.5",
        ".bool().float()",
    ),
    "a metric beside the loss": (
        "loss-shape-mismatch",
        f"""{SCORER}y = 9 * x[:, 0]
out = model(x)
assert F.mse_loss(out, y) < 1e-6
assert (out - y).abs().mean() < 1e-3""",
        "out.squeeze(1) - y",
    ),
    "a metric on other data": (
        "loss-shape-mismatch",
        f"""{SCORER}F.binary_cross_entropy_with_logits(model(x), labels.float())
held_out = torch.tensor([[1.0, 0], [-1, 0], [2, 0]])
assert ((model(held_out) > 0) == torch.tensor([True, False, True])).all()""",
        "> 0).squeeze(1)",
    ),
    "an accuracy against a column of labels": (
        "loss-shape-mismatch",
        """column, logits = labels.view(-1, 1), torch.stack([-x[:, 0], x[:, 0]], 1)
F.cross_entropy(logits, column)
assert (logits.argmax(1) == column).all()""",
        "== column.squeeze(1)",
    ),
    "a logarithm of chosen probabilities": (
        "unguarded-log",
        """scores = torch.tensor([[200.0, 0]], requires_grad=True)
chances = F.softmax(scores, dim=1)
best = chances.argmax(1)
(-torch.log(chances[:, 1])).sum().backward()
assert scores.grad[0, 1] == -1""",
        "scores.log_softmax(dim=1)[:, 1]",
    ),
    "a logarithm after a softmax layer": (
        "unguarded-log",
        """scores, softmax = torch.tensor([[200.0, 0]], requires_grad=True), nn.Softmax(dim=1)
(-torch.log(softmax(scores)))[0, 1].backward()
assert scores.grad[0, 1] == -1""",
        "scores.log_softmax(dim=1)",
    ),
    "a logarithm of the other outcome": (
        "unguarded-log",
        """scores = torch.tensor([200.0], requires_grad=True)
chance = torch.sigmoid(scores)
(-torch.log(1 - chance)).backward()
assert scores.grad == 1""",
        "logsigmoid(-scores)",
    ),
    "NumPy in a loss": (
        "numpy-requires-grad",
        """w = torch.tensor(4.0, requires_grad=True)
loss = np.sqrt(w * 1) + w
loss.backward()
assert w.grad == 1.25""",
        "torch.sqrt(w * 1)",
    ),
    "NumPy in a model": (
        "numpy-requires-grad",
        MODEL.format("np.tanh(self.first(x))"),
        "torch.tanh",
    ),
    "a list in a helper that also gets numbers": (
        "numpy-requires-grad",
        """def average(values):
    return np.mean(values)
assert average([torch.ones((), requires_grad=True) * 2]) == average([1.0, 3.0])""",
        "if torch.is_tensor(item)",
    ),
    "a deep copy in a model": (
        "deepcopy-non-leaf",
        MODEL.format("copy.deepcopy(self.first(x))"),
        "self.first(x).clone()",
    ),
    "scores under a threshold of one half": (
        "bce-input-range",
        f"""{SCORER}F.binary_cross_entropy(model(x), labels.float()[:, None])
assert (model(torch.tensor([[0.01, 0]])) > 0.5).all()""",
        "model(x).sigmoid()",
    ),
    "a softmax of one sample, and of a batch": (
        "implicit-softmax-dim",
        """def chances(scores):
    return F.softmax(scores)
chances(torch.ones(3))
assert eval("chances(x)").sum(1).allclose(torch.ones(32))""",
        "dim=-1",
    ),
    "a softmax over channels": (
        "implicit-softmax-dim",
        """maps = nn.Conv1d(2, 3, 1)(torch.randn(4, 2, 5))
assert F.softmax(maps).sum(1).allclose(torch.ones(4, 5))""",
        "dim=1",
    ),
    "an in-place op whose operand is read again": (
        "inplace-modified-saved-tensor",
        """w = torch.ones(2, requires_grad=True)
h = w * 1
square = h * h
doubled = h.mul_(2)
(square + doubled).sum().backward()
assert h[0] == 2""",
        "mul_(2)",
    ),
}

# No edit is known to be right.
LEFT = {
    "probabilities and logits in one helper": (
        "activation-before-loss",
        f"""{SOFTMAX}def loss_of(out):
    return F.cross_entropy(out, labels)
print(loss_of(model(x)), loss_of(x), model(x))""",
    ),
    "flags": (
        "tensor-as-scalar",
        "def step(finished=None):\n    if finished:\n        return 'reset'\nstep(labels > 5)",
    ),
    "a count": (
        "tensor-as-scalar",
        "right = 0\nif x.argmax(1) == labels:\n    right += 1",
    ),
    "a choice for each element": (
        "tensor-as-scalar",
        "def ramp(v):\n    if v > 0:\n        return v\n    return 0 * v\nramp(x)",
    ),
    "a parameter that is scaled for the caller": (
        "float-op-on-integer",
        "def halve(counts):\n    counts /= 2\n    print(counts)\nhalve(labels)",
    ),
    "a parameter that the caller reads again": (
        "float-op-on-integer",
        "def halve(counts):\n    counts /= 2\n    return counts.max()\nhalve(labels)\nprint(labels)",
    ),
    "a second name": ("float-op-on-integer", "same = labels\nsame /= 2\nprint(labels)"),
    "the items of a list": (
        "float-op-on-integer",
        "every = [labels + 1, labels + 2]\nfor one in every:\n    one /= 2\nprint(every)",
    ),
    "a logarithm of a model's probabilities": (
        "unguarded-log",
        f"{SOFTMAX}(-torch.log(model(x))).sum().backward()",
    ),
    "a loss through an array": (
        "numpy-requires-grad",
        """w = torch.ones(2, requires_grad=True)
(torch.from_numpy(np.cumsum((w * 2).numpy())) + w).sum().backward()""",
    ),
    "a penalty that a helper returns as a number": (
        "numpy-requires-grad",
        """w = torch.ones(2, requires_grad=True)
def penalty(h):
    return float(np.linalg.norm(h.numpy()))
(w.sum() + penalty(w * 2)).backward()""",
    ),
    "a view that has to show a later write": (
        "view-non-contiguous",
        "grid = x.t()\nflat = grid.view(-1)\ngrid += 1\nprint(flat)",
    ),
    "scores and probabilities in one helper": (
        "bce-input-range",
        f"""{SCORER}def loss_of(out):
    return F.binary_cross_entropy(out, labels.float()[:, None])
print(loss_of(model(x).sigmoid()), loss_of(model(x)))""",
    ),
    "a vector and images in one helper": (
        "dim-out-of-range",
        "def best(v):\n    return v.argmax(dim=1)\nbest(torch.ones(2, 3, 4, 4))\nbest(torch.ones(3))",
    ),
    "a write to a reversed array": (
        "negative-stride",
        "cells = np.ones(4)\ntorch.from_numpy(cells[::-1]).mul_(2)\nprint(cells)",
    ),
    "a sum that stays on the CPU": (
        "device-mismatch",
        "def add(total, part):\n    total.add_(part)\nadd(torch.zeros(32, 2), x.cuda())",
    ),
    "the last batch of an evaluation": (
        "hard-coded-batch-size",
        """from torch.utils.data import DataLoader, TensorDataset
offsets = torch.zeros(10, 2)
def shifted(batch):
    return batch + offsets
for (batch,) in DataLoader(TensorDataset(x), batch_size=10):
    print(shifted(batch))""",
    ),
    "a write through a second name": (
        "inplace-modified-saved-tensor",
        """h = torch.ones(2, requires_grad=True).exp()
same = h
same += 1
(h + same).sum().backward()""",
    ),
}


@pytest.mark.parametrize(("rule", "source", "part"), MENDED.values(), ids=MENDED)
def test_the_first_fix_gives_what_was_meant(rule, source, part, tmp_path):
    project = Project(tmp_path, program(f"{DATA}{source}\n"))
    assert rule in [repair.finding.rule for repair in fix_project(project, unsafe=True)]
    project.assert_runs()
    assert part in project.source


@pytest.mark.parametrize(("rule", "source"), LEFT.values(), ids=LEFT)
def test_a_doubtful_fix_is_left_to_a_person(rule, source, tmp_path):
    project = Project(tmp_path, program(f"{DATA}{source}\n"))
    assert rule not in [repair.finding.rule for repair in fix_project(project, unsafe=True)]
    assert rule in [finding.rule for finding in project.check()]


def test_a_model_in_another_file_keeps_its_probabilities(tmp_path):
    training = "from network import model\nF.cross_entropy(model(x), labels).backward()\n"
    project = Project(tmp_path, program(DATA + training), network=program(SOFTMAX))
    (repair,) = fix_project(project, unsafe=True)
    assert repair.paths == {project.script}
    project.assert_runs()


@pytest.mark.parametrize(
    ("use", "location"),
    [
        ("nn.Linear(2, 2).load_state_dict(saved['model'])", '"cpu"'),
        ("print(saved.to('cpu'))", '"cpu"'),
        ("print(saved['table'] @ torch.ones(2).cuda())", "None if torch.cuda.is_available() else"),
        ("saved(torch.ones(2).cuda())", "None if torch.cuda.is_available() else"),
    ],
)
def test_tensors_that_are_used_as_loaded_stay_on_their_gpu(use, location):
    source = program(f"saved = torch.load('a.pt')\n{use}\n")
    (finding,) = (f for f in findings_in(source) if f.rule == "load-without-map-location")
    assert f"map_location={location}" in fixed(source, finding.fixes[0])
