"""Device rules on working idioms, and on mistakes that a fake GPU confirms."""

import pytest

from tests.support.analysis import findings_in, program
from tests.support.project import Project

SETUP = """\
# runs on a fake GPU
import argparse
import time
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(4, 2).to(device)
x = torch.randn(8, 4).to(device)
"""
RULES = ("device-mismatch", "discarded-result", "numpy-on-gpu", "timing-without-synchronize")


def rules_in(source):
    return [f.rule for f in findings_in(SETUP + program(source)) if f.rule in RULES]


MISTAKES = {
    "class weights": """
        criterion = nn.CrossEntropyLoss(weight=torch.ones(2))
        criterion(model(x), torch.zeros(8, dtype=torch.long, device=device))
        """,
    "a head replaced after the move": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.head = nn.Linear(4, 3), nn.Linear(3, 3)
            def forward(self, x):
                return self.head(self.body(x))
        net = Net().to(device)
        net.head = nn.Linear(3, 2)
        net(x)
        """,
    "a model that a trainer never moves": """
        class Trainer:
            def __init__(self, device):
                self.device = device
                self.net = nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 1))
            def step(self, batch):
                return self.net(batch.to(self.device))
        Trainer(device).step(torch.ones(2, 4))
        """,
    "positions made in forward": """
        class Positions(nn.Module):
            def __init__(self):
                super().__init__()
                self.table = nn.Embedding(8, 4)
            def forward(self, tokens):
                return tokens + self.table(torch.arange(tokens.size(0)))
        Positions().to(device)(x)
        """,
    "both states of an LSTM": """
        def run(cell, steps):
            h = torch.zeros(8, 3)
            c = torch.zeros(8, 3)
            return cell(steps, (h, c))
        run(nn.LSTMCell(4, 3).to(device), x)
        """,
    "targets": """
        targets = torch.ones(8, 2)
        F.mse_loss(model(x), targets)
        """,
}


@pytest.mark.parametrize("source", MISTAKES.values(), ids=MISTAKES)
def test_mismatch_fails_on_a_fake_gpu_until_it_is_fixed(source, tmp_path):
    project = Project(tmp_path, SETUP + program(source))
    (finding,) = (f for f in project.check() if f.rule in RULES)
    assert (finding.rule, project.crash().span) == ("device-mismatch", finding.span)
    project.apply(finding.fixes[0])
    project.assert_runs()
    assert [f for f in project.check() if f.rule in RULES] == []


def test_numpy_on_another_device_is_fixed_from_the_traceback(tmp_path):
    source = "print(torch.ones(2, device=''.join('meta')).numpy())"
    project = Project(tmp_path, program(source))
    finding = project.crash()
    project.apply(finding.fixes[0])
    assert finding.rule == "numpy-on-gpu"
    assert ".cpu().numpy()" in project.source


IDIOMS = {
    "a test of the device's type": """
        y = x.cpu().numpy() if device.type == "cuda" else x.numpy()
        if device.type == "cpu":
            model(torch.ones(8, 4))
        if device == torch.device("cpu"):
            x.numpy()
        if x.device.type != "cuda":
            x.numpy()
        if str(device) == "cpu":
            x.numpy()
        """,
    "is_cuda": """
        if x.is_cuda:
            x = x.cpu()
        x.numpy()
        """,
    "one flag moves both": """
        parser = argparse.ArgumentParser()
        parser.add_argument("--gpu", action="store_true")
        args = parser.parse_args()
        net, batch = nn.Linear(4, 2), torch.ones(8, 4)
        if args.gpu:
            net.cuda()
        out = net(batch.cuda()) if args.gpu else net(batch)
        out = out.detach()
        print(out.cpu().numpy() if args.gpu else out.numpy())
        """,
    "an unknown may be a module": """
        def place(thing):
            thing.to(device)
            return thing
        """,
    "a displayed value": """
        x.view(-1)
        print(x)
        """,
    "a wait by copying": """
        y = model(x)
        start = time.time()
        y = model(x)
        y.cpu()
        print(time.time() - start, y)
        """,
    "a wait by printing": """
        start = time.time()
        print(f"{model(x).sum()}")
        print(time.time() - start)
        """,
    "an epoch": """
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        start = time.time()
        for step in range(1000):
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
        print(time.time() - start)
        """,
    "work on the CPU": """
        start = time.time()
        nn.Linear(4, 2)(torch.ones(8, 4))
        print(time.time() - start)
        """,
}


@pytest.mark.parametrize("source", IDIOMS.values(), ids=IDIOMS)
def test_working_idiom_is_silent(source):
    assert rules_in(source) == []


@pytest.mark.parametrize(
    "source",
    [
        """
        start = time.perf_counter()
        product = x @ x.T
        seconds = time.perf_counter() - start
        print(product.sum().item(), seconds)
        """,
        """
        def now():
            return time.monotonic()
        times = []
        for _ in range(50):
            start = now()
            model(x)
            times.append(now() - start)
        """,
        """
        loss = model(x).sum()
        start = time.time()
        loss.backward()
        end = time.time()
        torch.cuda.synchronize()
        print(end - start)
        """,
    ],
)
def test_unsynchronized_timing_is_found(source):
    assert rules_in(source) == ["timing-without-synchronize"]


@pytest.mark.parametrize(
    ("use", "expected"),
    [("model(state)", ["device-mismatch"]), ("model(x) * state", []), ("model.weight * state", [])],
)
def test_data_of_unknown_rank_may_be_a_scalar_except_in_a_layer(use, expected):
    assert rules_in(f"state = torch.FloatTensor(observe())\n{use}\n") == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ('"cuda:{:d}".format(rank)', ["numpy-on-gpu"]),
        ('"cuda:%d" % rank', ["numpy-on-gpu"]),
        ('"cuda:" + str(rank)', ["numpy-on-gpu"]),
        ('"{}:0".format(rank)', []),
    ],
)
def test_a_gpu_is_known_by_the_start_of_its_name(name, expected):
    assert rules_in(f"rank = pick()\ntorch.ones(2).to(torch.device({name})).numpy()\n") == expected
