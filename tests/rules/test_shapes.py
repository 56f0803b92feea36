"""Programs that real torch rejects: the rule, the place, and a first fix that makes them run."""

import pytest

from tests.support.analysis import findings_in, program
from tests.support.project import Project
from torchpit.rulekit import Severity

LOADERS = "from torch.utils.data import DataLoader, Dataset, TensorDataset\n"
# Data whose shape only the run shows.
HIDDEN = "def hidden(*shape):\n    return torch.as_tensor(eval('torch.rand(shape)'))\n"
FLAGS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, default=14)
args = parser.parse_args([])
"""


def net(flatten="x.flatten(1)", features="16 * 5 * 5"):
    return f"""
class Net(nn.Module):
    def __init__(self, width=16, options=None):
        super().__init__()
        self.conv = nn.Conv2d(3, width, 3)
        self.fc1 = nn.Linear({features}, 10)
    def forward(self, x):
        x = F.max_pool2d(self.conv(x), 2)
        x = {flatten}
        return self.fc1(F.dropout(x, training=self.training))
model = Net()
"""


def loop(data, body, options="batch_size=4"):
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    return f"for x, y in DataLoader(TensorDataset({data}), {options}):\n{lines}"


def whole(source):
    return program(LOADERS + HIDDEN + source)


IMAGES = "model(torch.rand(2, 3, 14, 14))\n"
FITTING = net(features="16 * 6 * 6")
NORMED = "model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))\n"
TRAIN = "model.zero_grad(); model(x).sum().backward()"
BLOCKS = """
def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1), nn.ReLU())
"""
MATMUL, CHANNELS, LOSS = "matmul-shape-mismatch", "conv-channel-mismatch", "loss-shape-mismatch"

# The rule, the program, and what the fix writes.
IN_SOURCE = {
    "literal": (MATMUL, net(features="400") + IMAGES, "Linear(576,"),
    "keyword": (MATMUL, net(features="in_features=400, out_features=10) #") + IMAGES, "=576,"),
    "parameter-kept": (MATMUL, net(features="width * 25") + IMAGES, "(width * 6 * 6,"),
    "setting": (
        MATMUL,
        FLAGS + net() + "model(torch.rand(2, 3, args.size, args.size))\n",
        "16 * (args.size // 2 - 1) * (args.size // 2 - 1)",
    ),
    "both-directions": (
        MATMUL,
        "hid = 6\nrnn = nn.GRU(3, hid, bidirectional=True)\nhead = nn.Linear(hid, 2)\n"
        "head(rnn(torch.rand(5, 2, 3))[0][-1])\n",
        "Linear(hid * 2,",
    ),
    "shared-constructor": (
        MATMUL,
        "def dense(a, b):\n    return nn.Linear(a, b)\n"
        "nn.Sequential(dense(3, 8), dense(7, 2))(torch.rand(2, 3))\n",
        "dense(8, 2)",
    ),
    "batch-flattened": (MATMUL, net("torch.flatten(x)", "576") + IMAGES, "x = x.flatten(1)"),
    "not-flattened": (MATMUL, net("x.relu()", "576") + IMAGES, "training).flatten(1)"),
    "no-batch": (MATMUL, FITTING + "model(torch.rand(3, 14, 14))\n", "14).unsqueeze(0))"),
    "joined-rows": (
        MATMUL,
        "nn.Linear(6, 1)(torch.cat([torch.rand(2, 3), torch.rand(2, 3)]))\n",
        "dim=1",
    ),
    "one-feature": (MATMUL, "nn.Linear(1, 1)(torch.rand(9))\n", ".unsqueeze(-1)"),
    "helper-block": (
        CHANNELS,
        BLOCKS + "nn.Sequential(block(3, 8), block(4, 2))(torch.rand(2, 3, 4, 4))\n",
        "block(8, 2)",
    ),
    "norm-and-next": (
        CHANNELS,
        "nn.Sequential(nn.Conv2d(3, 8, 1), nn.BatchNorm2d(4), nn.Conv2d(4, 2, 1))"
        "(torch.rand(2, 3, 4, 4))\n",
        "nn.BatchNorm2d(8), nn.Conv2d(8,",
    ),
    "grey": (CHANNELS, "nn.Conv2d(1, 2, 3)(torch.rand(5, 8, 8))\n", ".unsqueeze(1)"),
    "layer-norm": (CHANNELS, "nn.LayerNorm(4)(torch.rand(2, 6))\n", "LayerNorm(6)"),
    "lstm": (CHANNELS, "nn.LSTM(4, 3)(torch.rand(5, 2, 6))\n", "LSTM(6, 3)"),
    "lstm-image": ("input-rank-mismatch", "nn.LSTM(4, 3)(torch.rand(2, 1, 4, 4))\n", "squeeze(1)"),
    "view-size": (
        "reshape-size-mismatch",
        net("x.view(x.size(0), 400)", "400") + IMAGES,
        "Linear(576",
    ),
    "column": (
        "concat-shape-mismatch",
        "a, b = torch.rand(4, 3), torch.rand(4)\ntorch.cat((a, b), 1)\n",
        "b.unsqueeze(-1)",
    ),
    "transposed-conv": (
        "concat-shape-mismatch",
        "s = torch.rand(1, 2, 7, 7)\nu = nn.ConvTranspose2d(2, 2, 2, 2)(F.max_pool2d(s, 2))\n"
        "torch.cat([s, u], 1)\n",
        "F.interpolate(u, size=s.shape[2:])",
    ),
    "mask-channel": (
        LOSS,
        "nn.CrossEntropyLoss()(torch.rand(2, 3, 4, 4), torch.zeros(2, 1, 4, 4).long())\n",
        ".squeeze(1)",
    ),
    "logits": (
        LOSS,
        "nn.BCEWithLogitsLoss()(torch.rand(4, 1), torch.rand(4))\n",
        "(4, 1).squeeze(1)",
    ),
    "upsample": (
        "interpolate-size",
        "nn.Upsample(size=(2, 3, 8, 8))(torch.rand(2, 3, 4, 4))\n",
        "size=(8, 8)",
    ),
    "inference": (
        "batchnorm-single-sample",
        NORMED + "with torch.no_grad():\n    model(torch.rand(1, 3))\n",
        "model.eval()",
    ),
    "batch-of-one": (
        "batchnorm-single-sample",
        NORMED + loop("torch.rand(3, 3), torch.rand(3)", TRAIN, "batch_size=1"),
        "nn.GroupNorm(1, 4)",
    ),
    "gan-labels": (
        "hard-coded-batch-size",
        "real = torch.ones(4, 1)\n"
        + loop("torch.rand(10, 1), torch.rand(10)", "F.binary_cross_entropy(x, real)"),
        "drop_last=True",
    ),
    "all-sizes-written": (
        "hard-coded-batch-size",
        loop("torch.rand(10, 2, 3), torch.rand(10)", "x.reshape(4, 6)"),
        "reshape(-1, 6)",
    ),
    "init-hidden": (
        "hard-coded-batch-size",
        "rnn = nn.GRU(3, 5, batch_first=True)\ndef start(n):\n    return torch.zeros(1, n, 5)\n"
        + loop("torch.rand(10, 2, 3), torch.rand(10)", "rnn(x, start(4))"),
        "start(x.size(0))",
    ),
    "fails-in-next-layer": (
        "hard-coded-batch-size",
        "fc = nn.Linear(12, 1)\n"
        + loop("torch.rand(10, 4, 3), torch.rand(10)", "fc(x.view(4, -1))"),
        "x.view(x.size(0), -1)",
    ),
    "size-from-caller": (
        MATMUL,
        "def head(n):\n    return nn.Linear(n, 1)\nhead(5)(torch.rand(2, 3))\n",
        "head(3)",
    ),
    "every-step": (
        LOSS,
        "out, _ = nn.LSTM(3, 4, batch_first=True)(torch.rand(6, 5, 3))\n"
        "F.cross_entropy(out, torch.zeros(6).long())\n",
        "out[:, -1]",
    ),
    "padding-mask": (
        "broadcast-mismatch",
        "pad = torch.ones(2, 5).bool()\ntorch.rand(2, 4, 5, 5).masked_fill(pad, 0)\n",
        "pad[:, None, None, :]",
    ),
    "global-pool": (
        "spatial-size-too-small",
        "nn.AvgPool2d(7)(torch.rand(1, 2, 2, 2))\n",
        "nn.AdaptiveAvgPool2d(1)",
    ),
    "optional": (
        "tensor-as-scalar",
        "def f(x, mask=None):\n    return x * mask if mask else x\nf(1, torch.ones(3))\n",
        "mask is not None",
    ),
    "loss-class-passed": (
        "tensor-as-scalar",
        "def step(criterion):\n    return criterion(torch.rand(3), torch.rand(3))\n"
        "chosen = nn.MSELoss\nstep(chosen)\n",
        "nn.MSELoss()",
    ),
    "flipped-sample": (
        "negative-stride",
        "import numpy as np\nclass Flips(Dataset):\n    def __len__(self):\n        return 4\n"
        "    def __getitem__(self, i):\n        return np.fliplr(np.ones((3, 3)))\n"
        "for x in DataLoader(Flips(), batch_size=2):\n    pass\n",
        ".copy()",
    ),
}
LABELLED = "hidden(8, 3, 22, 22), torch.zeros(8).long()"
AT_RUN_TIME = {
    "image-size": (MATMUL, net() + "model(hidden(2, 3, 14, 14))\n", "Linear(16 * 36,"),
    "columns": (
        MATMUL,
        "nn.Sequential(nn.Linear(5, 7), nn.Linear(7, 1))(hidden(4, 9))\n",
        "Linear(9, 7)",
    ),
    "not-flattened": (
        MATMUL,
        "fc = nn.Linear(64, 2)\nx = hidden(5, 1, 8, 8)\nfc(x)\n",
        "fc(x.flatten(1))",
    ),
    "no-batch": (MATMUL, FITTING + "x = hidden(3, 14, 14)\nmodel(x)\n", "x.unsqueeze(0)"),
    "grey": (CHANNELS, net(features="576") + "model(hidden(2, 1, 14, 14))\n", "Conv2d(1,"),
    "channels-last": (CHANNELS, FITTING + "model(hidden(2, 14, 14, 3))\n", "permute(0, 3, 1, 2)"),
    "lstm": (CHANNELS, "rnn = nn.LSTM(4, 3)\nx = hidden(5, 2, 6)\nrnn(x)\n", "LSTM(6, 3)"),
    "unbatched": (
        "input-rank-mismatch",
        "m = nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4))\nx = hidden(3, 5, 5)\nm(x)\n",
        "x.unsqueeze(0)",
    ),
    "view": (
        "reshape-size-mismatch",
        net("x.view(-1, 400)") + loop("hidden(8, 3, 14, 14), torch.rand(8)", "model(x)"),
        "x.flatten(1)",
    ),
    "rows": (
        LOSS,
        net("x.view(-1, 400)") + loop(LABELLED, "F.cross_entropy(model(x), y)"),
        "x.flatten(1)",
    ),
    "column": (LOSS, "F.binary_cross_entropy(hidden(4, 1), hidden(4))\n", ".squeeze(1)"),
    "skip": (
        "concat-shape-mismatch",
        "s = hidden(1, 2, 7, 7)\nu = F.interpolate(F.max_pool2d(s, 2), scale_factor=2)\n"
        "torch.cat([u, s], 1)\n",
        "size=s.shape[2:]",
    ),
    "whole-size": (
        "interpolate-size",
        "a = hidden(1, 2, 7, 7)\nF.interpolate(a, a.size())\n",
        "a.size()[2:]",
    ),
    "last-batch": (
        "batchnorm-single-sample",
        NORMED + loop("hidden(9, 3), hidden(9)", TRAIN),
        "drop_last=True",
    ),
    "short-batch": (
        "hard-coded-batch-size",
        loop("hidden(10, 3, 3), hidden(10)", "x.view(4, -1)"),
        "x.size(0)",
    ),
    "empty-batch": ("empty-tensor", "x = hidden(0, 2, 2)\nx.view(x.size(0), -1)\n", "flatten(1)"),
    "old-loss": ("tensor-as-scalar", "loss = hidden()\nloss.data[0]\n", "loss.item()"),
    "vector": ("dim-out-of-range", "torch.max(hidden(3), 1)\n", "(3), -1)"),
}


@pytest.mark.parametrize(("rule", "source", "expected"), IN_SOURCE.values(), ids=IN_SOURCE)
def test_source_and_traceback_agree_and_the_fix_works(rule, source, expected, tmp_path):
    project = Project(tmp_path, whole(source))
    (finding,) = [finding for finding in project.check() if finding.rule == rule]
    crash = project.crash()
    assert (crash.rule, crash.span) == (rule, finding.span)
    project.apply(finding.fixes[0])
    assert expected in project.source
    project.assert_runs()
    assert rule not in [finding.rule for finding in project.check()]


@pytest.mark.parametrize(("rule", "source", "expected"), AT_RUN_TIME.values(), ids=AT_RUN_TIME)
def test_a_traceback_gives_a_fix_that_source_cannot(rule, source, expected, tmp_path):
    project = Project(tmp_path, whole(source))
    assert [f.rule for f in project.check() if f.severity is Severity.ERROR] == []
    finding = project.crash()
    assert finding.rule == rule
    project.apply(finding.fixes[0])
    assert expected in project.source
    project.assert_runs()


def test_the_message_factors_the_size_and_stands_on_the_argument(tmp_path):
    project = Project(tmp_path, whole(net() + IMAGES))
    finding = project.crash()
    assert finding.message == "`fc1` expects 400 features but gets 576 (16×6×6)"
    assert project.text_at(finding.span) == "16 * 5 * 5"
    assert finding.related[-1].message == "fails here, on [2, 576]"


@pytest.mark.parametrize(
    ("layers", "sources"),
    [
        ("nn.Conv2d(3, 8, 1), nn.ReLU()", []),
        ("*[nn.Conv2d(1, 8, 1) for _ in range(2)]", []),
        ("nn.Conv2d(1, 8, 1), nn.Conv2d(4, 8, 1)", ["nn.Conv2d(1, 8, 1)"]),
    ],
)
def test_only_another_layer_is_named_as_the_source_of_an_input(layers, sources, tmp_path):
    source = f"nn.Sequential({layers})(eval('torch.rand(2, 1, 5, 5)'))\n"
    project = Project(tmp_path, whole(source))
    notes = project.crash().related
    assert [project.text_at(at) for at, text in notes if "comes from" in text] == sources
    assert notes[-1].message.startswith("fails here")


def test_a_run_with_other_flags_gives_its_own_numbers(tmp_path):
    flags = FLAGS.replace("[]", "eval(\"['--size', '16']\")")
    source = flags + net() + "model(torch.rand(2, 3, args.size, args.size))\n"
    assert "gets 784" in Project(tmp_path, whole(source)).crash().message


def test_a_layer_that_fits_another_input_is_not_resized():
    source = whole(net() + "model(torch.rand(2, 3, 12, 12))\n" + IMAGES)
    assert [f.fixes for f in findings_in(source) if f.rule == MATMUL] == [()]


def test_a_short_table_of_positions_is_traced_to_its_length(tmp_path):
    source = """
class Positions(nn.Module):
    def __init__(self, length):
        super().__init__()
        self.table = nn.Parameter(torch.zeros(1, length, 4))
    def forward(self, x):
        return x + self.table[:, : x.size(1)]
Positions(2 + 3)(hidden(2, 9, 4))
"""
    project = Project(tmp_path, whole(source))
    assert project.text_at(project.crash().span) == "2 + 3"


def test_a_loss_layers_warning_is_traced_to_its_call(tmp_path):
    source = "criterion = nn.MSELoss()\ncriterion(nn.Linear(3, 1)(hidden(4, 3)), hidden(4))\n"
    project = Project(tmp_path, whole(source))
    (finding,) = project.explain(project.run().output)
    project.apply(finding.fixes[0])
    assert not project.run().has_warning


DATA = "torch.rand(9, 3), torch.rand(9)"
WORKING = {
    "skipped": NORMED + loop(DATA, f"if len(x) < 2: continue; {TRAIN}"),
    "first-batch": NORMED
    + f"x, y = next(iter(DataLoader(TensorDataset({DATA}), 4)))\nmodel(x).view(4, -1)\n",
    "divisible": loop("torch.rand(8, 3), torch.rand(8)", "x.view(4, -1)"),
    "cut-to-size": "real = torch.ones(4)\n" + loop(DATA, "y * real[: len(y)]"),
    "short-skipped": loop(DATA, "if x.size(0) != 4: break; x.view(4, -1)"),
    "first-step": f"for i, (x, y) in enumerate(DataLoader(TensorDataset({DATA}), 4)):\n"
    + "    if i == 0:\n        x.view(4, -1)\n",
    "padding-mask": "x = torch.rand(4)\nx[torch.arange(4) != 0].mean()\n",
}


@pytest.mark.parametrize("source", WORKING.values(), ids=WORKING)
def test_silent_on_working_idioms(source, tmp_path):
    project = Project(tmp_path, whole(source))
    project.assert_runs()
    quiet_about = ("batchnorm-single-sample", "hard-coded-batch-size", "empty-tensor")
    assert [finding.rule for finding in project.check() if finding.rule in quiet_about] == []
