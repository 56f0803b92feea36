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
RATINGS = "ratings = torch.tensor([1, 3, 2])\nF.cross_entropy(torch.eye(3), ratings)\n"
RECREATING = """w = torch.ones(1, requires_grad=True)
options, rates = dict(lr=1.0), iter([1.0, 0.1, 0.01])
for _ in range(3):
    optimizer = torch.optim.Adam([w], lr={})
    optimizer.zero_grad()
    w.sum().backward()
    optimizer.step()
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
    "labels from 1, in a loss and an accuracy": (
        "class-index-out-of-range",
        """ratings, scores = torch.tensor([1, 3, 2]), torch.eye(3)[[0, 2, 1]]
F.cross_entropy(scores, ratings)
assert (scores.argmax(1) == ratings).all()""",
        "2]) - 1",
    ),
    "whole numbers that are stored as floats": (
        "loss-target-dtype",
        "F.cross_entropy(x, torch.Tensor(np.random.randint(0, 2, 32)))",
        ".long()",
    ),
    "ids that are written into zeros": (
        "index-dtype",
        "ids = torch.zeros(40)\nids[:32] = labels\nF.embedding(ids, x)",
        "dtype=torch.long",
    ),
    "labels that give their dtype to weights": (
        "loss-target-dtype",
        """y = torch.tensor([0.0, 1.0])
F.cross_entropy(x[:2], y)
assert torch.full_like(y, 0.5).sum() == 1""",
        "y.long()",
    ),
    "a helper that another script trains through": (
        "inference-with-grad",
        """model = nn.Linear(2, 1).eval()
def features(batch):
    return model(batch) * 2
print(features(x))
assert eval("features(x)").requires_grad""",
        "with torch.no_grad():\n    print(features(x))",
    ),
    "a helper that trains on request": (
        "inference-with-grad",
        """model = nn.Linear(2, 1).eval()
def epoch(trains):
    for batch in x.split(8):
        loss = model(batch).sum()
        if trains:
            loss.backward()
epoch(False)
eval("epoch(True)")""",
        "with torch.no_grad():\n    epoch(False)",
    ),
    "a helper that returns only a number": (
        "inference-with-grad",
        """model = nn.Linear(2, 2).eval()
def accuracy():
    return (model(x).argmax(1) == labels).sum().item()
print(accuracy())""",
        "@torch.no_grad()",
    ),
    "losses that a helper returns for each sample": (
        "backward-on-non-scalar",
        """w = torch.ones(3, requires_grad=True)
def errors():
    return w * torch.arange(3)
loss = errors()
loss.backward()
assert loss.detach().max() == 2""",
        "loss.mean().backward()",
    ),
    "losses that another method reads": (
        "backward-on-non-scalar",
        """class Trainer:
    def step(self, w):
        self.loss = w * torch.arange(3)
        self.loss.backward()
    def worst(self):
        return self.loss.max()
trainer = Trainer()
trainer.step(torch.ones(3, requires_grad=True))
assert trainer.worst() == 2""",
        "self.loss.mean().backward()",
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
    "labels from 1 that are counted": (
        "class-index-out-of-range",
        f"{RATINGS}print((ratings == 3).sum())",
    ),
    "labels from 1 that index a table": (
        "class-index-out-of-range",
        f"{RATINGS}print(torch.rand(4)[ratings])",
    ),
    "labels from 1, and a second set of them": (
        "class-index-out-of-range",
        f"{RATINGS}print(torch.eye(3).argmax(1) == torch.tensor([1, 2, 2]))",
    ),
    "two encodings from one helper": (
        "class-index-out-of-range",
        "def hot(y):\n    return F.one_hot(y, 3)\nhot(torch.arange(3))\nhot(torch.arange(4))",
    ),
    "a scaled mask": ("loss-target-dtype", "F.cross_entropy(x, labels / 255)"),
    "soft labels": ("loss-target-dtype", "F.cross_entropy(x[:2], torch.tensor([0.1, 0.9]))"),
    "a fraction that is written into zeros": (
        "loss-target-dtype",
        "soft = torch.zeros(32)\nsoft[0] = 0.9\nF.cross_entropy(x, soft)",
    ),
    "a mean of integers and of doubles in one helper": (
        "float-op-on-integer",
        "def average(v):\n    return v.mean()\naverage(x.double())\naverage(labels)",
    ),
    "rows and columns joined in one helper": (
        "concat-shape-mismatch",
        "def join(a, b):\n    return torch.cat([a, b])\njoin(x, x)\njoin(x, torch.ones(32, 3))",
    ),
    "weights for columns and for rows in one helper": (
        "broadcast-mismatch",
        "def weigh(a, w):\n    return a * w\nweigh(x[:2], x[0])\nweigh(x, labels)",
    ),
    "a batch and an image in one helper": (
        "input-rank-mismatch",
        """conv = nn.Conv2d(1, 2, 1)
def run(image):
    return conv(image)
run(torch.ones(4, 1, 5, 5))
run(torch.ones(5, 5))""",
    ),
    "a batch norm with options": (
        "batchnorm-single-sample",
        "nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4, affine=False))(x[:1]).sum().backward()",
    ),
    "a learning rate that changes in a dict": (
        "optimizer-recreated",
        RECREATING.format("options['lr']") + "    options['lr'] /= 10",
    ),
    "a learning rate from a schedule": ("optimizer-recreated", RECREATING.format("next(rates)")),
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


@pytest.mark.parametrize(
    "source",
    [
        "nn.Embedding(4, 2)(eval('x.sigmoid()'))",
        "F.cross_entropy(x, eval('x[:, 0].sigmoid()'))",
        "x.gather(1, eval('x.sigmoid()'))",
        "F.one_hot(eval('x.sigmoid()'))",
        """class Readings(torch.utils.data.Dataset):
    def __len__(self):
        return 2
    def __getitem__(self, i):
        return torch.ones(i + 1), i
for readings, _ in torch.utils.data.DataLoader(Readings(), batch_size=2):
    print(readings.mean(1))""",
    ],
    ids=["embedding", "loss", "gather", "one_hot", "padding"],
)
def test_a_fix_that_changes_unknown_data_is_left_to_a_person(source, tmp_path):
    project = Project(tmp_path, program(f"{DATA}{source}\n"))
    (fix,) = project.crash().fixes
    assert fix.is_workaround
    project.apply(fix)
    project.assert_runs()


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
