"""Losses without a graph, and tensors whose graph is in the way, beyond the rules' examples."""

import textwrap

import pytest

from tests.support.analysis import findings_in, program
from tests.support.project import Project
from torchpit.rulekit import Severity

SETUP = """
import copy
import numpy as np
from torch.autograd import Variable
from torch.utils.checkpoint import checkpoint
net = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2))
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
x, y = torch.randn(6, 4), torch.randn(6, 2)
# Only the run knows what these are.
hidden_net, hidden_x = eval("copy.deepcopy(net), x.clone()")
"""


def source_of(body):
    return program(SETUP + textwrap.dedent(body))


def alarms(findings):
    return [f for f in findings if f.severity in (Severity.ERROR, Severity.WARNING)]


# The rule, the text on which it stands, and a program that its first fix makes run.
CRASHES = {
    "switch-for-the-script": (
        "backward-without-grad",
        "torch.set_grad_enabled(False)",
        """
        torch.set_grad_enabled(False)
        print(net(x))
        for step in range(2):
            F.mse_loss(net(x), y).backward()
        """,
    ),
    "switch-under-a-condition": (
        "backward-without-grad",
        "torch.set_grad_enabled(False)",
        """
        def validate():
            torch.set_grad_enabled(False)
            return net(x).sum().item()
        for step in range(len(hidden_x)):
            F.mse_loss(net(x), y).backward()
            if step % 2:
                validate()
        """,
    ),
    "decorated-method": (
        "backward-without-grad",
        "torch.no_grad()",
        """
        class Agent:
            @torch.no_grad()
            def values(self, states):
                return net(states)
            def learn(self):
                with torch.no_grad():
                    target = net(x + 1)
                F.smooth_l1_loss(self.values(x), target).backward()
        Agent().learn()
        """,
    ),
    "attack-in-inference-mode": (
        "backward-without-grad",
        "torch.inference_mode()",
        """
        def saliency(model, batch):
            batch = batch.clone().requires_grad_()
            model(batch).sum().backward()
            return batch.grad
        @torch.inference_mode()
        def test():
            return saliency(hidden_net, hidden_x)
        test()
        """,
    ),
    "data": ("backward-without-grad", "net(x).data", "F.l1_loss(net(x).data, y).backward()"),
    "summed-detached": (
        "backward-without-grad",
        "term.detach()",
        """
        total = 0
        for k in range(3):
            term = net(x * k).mean()
            total += term.detach()
        total.backward()
        """,
    ),
    "summed-numbers": (
        "backward-without-grad",
        "term.item()",
        """
        total = 0.0
        for k in range(3):
            term = net(x * k).mean()
            total += term.item()
        torch.tensor(total / 3).backward()
        """,
    ),
    "frozen-sequential": (
        "backward-without-grad",
        "net.requires_grad_(False)",
        "net.requires_grad_(False)\nF.mse_loss(net(x), y).backward()",
    ),
    "whole-model-checkpointed": (
        "activation-checkpoint-misuse",
        "checkpoint(net, x, use_reentrant=True)",
        "checkpoint(net, x, use_reentrant=True).sum().backward()",
    ),
    "unreduced-criterion": (
        "backward-on-non-scalar",
        "criterion(net(x), y)",
        """
        criterion = nn.MSELoss(reduction="none")
        loss = criterion(net(x), y)
        loss.backward()
        print(f"{loss.item():.3f}")
        """,
    ),
    "unreduced-of-unknown-size": (
        "backward-on-non-scalar",
        "(hidden_net(hidden_x) - 1).abs()",
        "loss = (hidden_net(hidden_x) - 1).abs()\nloss.backward()",
    ),
    "hook-with-argument": (
        "hook-not-callable",
        "show(out)",
        """
        def show(gradient):
            print(gradient)
        out = net(x)
        out.register_hook(show(out))
        out.sum().backward()
        """,
    ),
    "numpy-of-unknown": (
        "numpy-requires-grad",
        "numpy()",
        "print(hidden_net(hidden_x).cpu().numpy())",
    ),
    "collected-losses": (
        "numpy-requires-grad",
        "loss",
        """
        history = []
        for step in range(3):
            optimizer.zero_grad()
            loss = F.mse_loss(net(x), y)
            loss.backward()
            optimizer.step()
            history.append(loss)
        print(np.mean(history))
        """,
    ),
    "inference-into-unknown": (
        "inference-tensor-in-autograd",
        "torch.inference_mode()",
        """
        with torch.inference_mode():
            features = hidden_x * 2
        hidden_net(features).sum().backward()
        """,
    ),
    "count-from-a-name": (
        "custom-function-grad-count",
        "passed",
        """
        class Round(torch.autograd.Function):
            @staticmethod
            def forward(ctx, value, bits, signed):
                return value.round()
            @staticmethod
            def backward(ctx, incoming):
                passed = incoming.clone()
                passed[passed > 1] = 0
                return passed
        Round.apply(net(x), 8, True).sum().backward()
        """,
    ),
}


@pytest.mark.parametrize(("rule", "text", "body"), CRASHES.values(), ids=CRASHES)
def test_a_crash_names_its_cause_and_the_fix_runs(rule, text, body, tmp_path):
    project = Project(tmp_path, source_of(body))
    explained = project.explain(project.run().output)
    (finding,) = [f for f in explained if f.severity is Severity.ERROR]
    assert finding.rule == rule
    assert text.endswith(project.text_at(finding.span))
    assert {f.rule for f in alarms(project.check())} <= {rule, "graph-accumulated"}
    project.apply(finding.fixes[0])
    project.assert_runs()


NEVER_LEARNS = {
    "variable": "loss = Variable(F.mse_loss(net(x), y), requires_grad=True)",
    "scaled": "loss = Variable(F.mse_loss(net(x), y).data, requires_grad=True) / 4",
    "accuracy": "loss = (net(x).argmax(1) != 1).float().mean()\nloss.requires_grad_(True)",
    "numpy": "error = net(x).detach().numpy() - y.numpy()\n"
    "loss = torch.tensor(np.mean(error**2), requires_grad=True)",
    "from-numpy": "blurred = torch.from_numpy(np.abs(net(x).detach().numpy())).requires_grad_()\n"
    "loss = F.mse_loss(blurred, y)",
    "no-grad": "with torch.no_grad():\n    loss = F.mse_loss(net(x), y)\nloss.requires_grad = True",
    "frozen": "net.requires_grad_(False)\nloss = F.mse_loss(net(x), y)\nloss.requires_grad = True",
    "unknown": "loss = Variable(hidden_net(hidden_x).sum(), requires_grad=True)",
}


@pytest.mark.parametrize("body", NEVER_LEARNS.values(), ids=NEVER_LEARNS)
def test_a_flag_on_the_loss_leaves_the_weights_without_gradients(body, tmp_path):
    ending = "\nloss.backward()\noptimizer.step()\nassert net[0].weight.grad is None\n"
    project = Project(tmp_path, source_of(body + ending))
    project.assert_runs()
    assert [f.rule for f in alarms(project.check())] == ["requires-grad-on-loss"]


def test_a_checkpoint_that_stands_in_for_no_grad_becomes_one(tmp_path):
    body = "out = checkpoint(net, x, use_reentrant=True)\nassert not out.requires_grad\n"
    project = Project(
        tmp_path, program(SETUP.partition("optimizer")[0] + "x = torch.ones(4)\n" + body)
    )
    (finding,) = alarms(project.check())
    project.apply(finding.fixes[0])
    assert "with torch.no_grad():\n    out = net(x)\n" in project.source
    project.assert_runs()


@pytest.mark.parametrize(
    "body",
    [
        "loss = F.mse_loss(net(x), y) if len(hidden_x) else torch.tensor(0.0, requires_grad=True)\n"
        "loss.backward()",
        "loss = F.mse_loss(net(x), y)\nloss.requires_grad_()\nloss.backward()",
        "code = net(x).detach().requires_grad_()\ninner = torch.optim.SGD([code], lr=1)\n"
        "code.pow(2).sum().backward()\ninner.step()",
        "loss = net(x).detach().sum()\nif loss.requires_grad:\n    loss.backward()",
        "hidden_net.requires_grad_(False)\nhidden_net(x.requires_grad_()).sum().backward()",
        "net.requires_grad = False\nfor p in net.parameters():\n    p.requires_grad = False",
        "net.requires_grad = True",
        "def predict():\n    return net(x).numpy()",
    ],
)
def test_working_idioms_raise_no_alarm(body):
    assert alarms(findings_in(source_of(body))) == []
