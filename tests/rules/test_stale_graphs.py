"""Overwritten, outdated and carried graphs: the line that is named, and what the fixes compute."""

import textwrap

import pytest

from tests.support.analysis import findings_in, program
from tests.support.project import Project
from torchpit.rulekit import Severity

WRITE, STEP, CARRIED = (
    "inplace-modified-saved-tensor",
    "step-between-backwards",
    "graph-carried-across-iterations",
)
LEAF, VIEW, UNUSED = "inplace-on-leaf", "inplace-on-view", "unused-grad-input"
OPTIMIZED, GRAD = "non-leaf-optimized", "non-leaf-grad-read"
OURS = {WRITE, STEP, CARRIED, LEAF, VIEW, UNUSED, OPTIMIZED, GRAD, "backward-twice"}
SETUP = """\
def mlp(a, b):
    return nn.Sequential(nn.Linear(a, 4), nn.Tanh(), nn.Linear(4, b))
def sgd(net):
    return torch.optim.SGD(net.parameters(), lr=0.1)
net, x = mlp(3, 3), torch.randn(5, 3)
opt = sgd(net)
"""
TRAIN = "opt.zero_grad(); loss.backward(); opt.step()"


def source_of(text):
    """`TRAIN` stands for the three statements of a step."""
    lines = []
    for line in textwrap.dedent(text).lstrip("\n").split("\n"):
        parts = TRAIN.split("; ") if line.strip() == "TRAIN" else [line.strip()]
        lines += [line[: len(line) - len(line.lstrip())] + part for part in parts]
    return program(SETUP + "\n".join(lines))


def ours(findings):
    return [finding for finding in findings if finding.rule in OURS]


def marked_line(source):
    return next(i for i, line in enumerate(source.split("\n"), 1) if line.endswith("# here"))


# The rule, a part of what the first fix writes (None if there is no fix), and the program.
BUGS = {
    "method": (WRITE, "h = h.mul(2)", """
        h = net(x).sigmoid()
        h.mul_(2)  # here
        h.sum().backward()
    """),
    "method-value": (WRITE, "h.masked_fill(x > 0, 0)", """
        h = net(x).softmax(-1)
        loss = h.masked_fill_(x > 0, 0).sum()  # here
        TRAIN
    """),
    "chain": (WRITE, "h = h.mul(2).add_(1)", """
        h = net(x).exp()
        h.mul_(2).add_(1)  # here
        h.sum().backward()
    """),
    "mask": (WRITE, "p = p.clone()", """
        p = net(x).softmax(-1)
        p[p < 0.1] = 0  # here
        p.sum().backward()
    """),
    "columns": (WRITE, "h[:, 1].clone() * h[:, 2].clone()", """
        h = net(x)
        h[:, 0] = h[:, 1] * h[:, 2]  # here
        h.sum().backward()
    """),
    "column-scaled": (WRITE, ".clone()", """
        h = net(x).exp()
        h[:, 0] *= 2  # here
        h.sum().backward()
    """),
    "shared-layer": (WRITE, "nn.ReLU(False)", """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(3, 3)
                self.act = nn.ReLU(True)  # here
            def forward(self, x):
                skip = self.fc(x)
                return skip + self.act(x)
        Block()(net(x)).sum().backward()
    """),
    "functional": (WRITE, "F.relu(h)", """
        h = net(x).tanh()
        F.relu(h, inplace=True).sum().backward()  # here
    """),
    "residual": (WRITE, "h = h + layer(h)", """
        h = net(x)
        for layer in [mlp(3, 3), mlp(3, 3)]:
            h += layer(h)  # here
        h.sum().backward()
    """),
    "queue": (WRITE, "self.queue.clone()", """
        class Bank(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("queue", torch.randn(3, 8))
            @torch.no_grad()
            def push(self, keys):
                self.queue[:, :5] = keys.T  # here
            def forward(self, q):
                logits = q @ self.queue
                self.push(q)
                return logits
        Bank()(net(x)).sum().backward()
    """),
    "input-reused": (WRITE, "net(x.clone())", """
        loss = net(x).sum()
        x.normal_()  # here
        loss = loss + net(x).sum()
        TRAIN
    """),
    "two-critics": (STEP, "inputs=list(self.actor.parameters())", """
        class Agent:
            def __init__(self):
                self.actor, self.q1, self.q2 = mlp(3, 2), mlp(2, 1), mlp(2, 1)
                self.actor_opt = torch.optim.Adam(self.actor.parameters())
                self.q1_opt = torch.optim.Adam(self.q1.parameters())
                self.q2_opt = torch.optim.Adam(self.q2.parameters())
            def update(self, state, action):
                q1_loss = self.q1(action).pow(2).mean()
                q2_loss = self.q2(action).pow(2).mean()
                pi = self.actor(state)
                pi_loss = -torch.min(self.q1(pi), self.q2(pi)).mean()
                self.q1_opt.zero_grad()
                q1_loss.backward()
                self.q1_opt.step()  # here
                self.q2_opt.zero_grad()
                q2_loss.backward()
                self.q2_opt.step()
                self.actor_opt.zero_grad()
                pi_loss.backward()
                self.actor_opt.step()
        agent = Agent()
        for _ in range(3):
            agent.update(x, torch.randn(5, 2))
    """),
    "one-optimizer": (STEP, "step()  # here\n    out = net(x)\n    second =", """
        for _ in range(3):
            out = net(x)
            first = out.sum()
            second = out.pow(2).mean()
            opt.zero_grad()
            first.backward(retain_graph=True)
            opt.step()  # here
            opt.zero_grad()
            second.backward()
            opt.step()
    """),
    "update-helper": (STEP, "update(c_opt, c_loss)\n    a_loss =", """
        def update(optimizer, loss):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()  # here
        critic = mlp(3, 1)
        c_opt = sgd(critic)
        for _ in range(3):
            a_loss = -critic(net(x)).mean()
            c_loss = critic(x).pow(2).mean()
            update(c_opt, c_loss)
            update(opt, a_loss)
    """),
    "every-other-step": (STEP, "        opt.step()\n    c_opt.step()", """
        critic = mlp(3, 1)
        c_opt = sgd(critic)
        for i in range(4):
            score = critic(net(x)).mean()
            c_opt.zero_grad()
            score.backward(retain_graph=True)
            c_opt.step()  # here
            if i % 2 == 0:
                opt.zero_grad()
                (-score).backward()
                opt.step()
    """),
    "clipped-weights": (STEP, "0.1)\n    score =", """
        critic = mlp(3, 1)
        c_opt = sgd(critic)
        for _ in range(2):
            score = critic(net(x)).mean()
            score.backward(retain_graph=True)
            c_opt.step()  # here
            with torch.no_grad():
                for p in critic.parameters():
                    p.clamp_(-0.1, 0.1)
            (-score).backward()
            opt.step()
    """),
    "step-first": (STEP, "loss.backward()\n    opt.step()", """
        for _ in range(3):
            loss = net(x).sum()
            opt.step()  # here
            loss.backward()
    """),
    "scaler": (STEP, "inputs=", """
        critic, scaler = mlp(3, 1), torch.amp.GradScaler("cpu")
        c_opt = sgd(critic)
        for _ in range(2):
            score = critic(net(x)).mean()
            opt.zero_grad()
            c_opt.zero_grad()
            scaler.scale(score).backward(retain_graph=True)
            scaler.step(c_opt)  # here
            scaler.scale(-score).backward()
            scaler.step(opt)
            scaler.update()
    """),
    "running-loss": (CARRIED, "range(3):\n    loss = 0\n", """
        loss = 0
        for _ in range(3):
            loss += net(x).pow(2).mean()  # here
            TRAIN
    """),
    "accumulated": (CARRIED, "        loss = loss.detach()", """
        loss = 0
        for i in range(6):
            loss = loss + net(x).pow(2).mean()  # here
            if i % 2 == 1:
                TRAIN
    """),
    "state-from-none": (CARRIED, "state = tuple(s.detach() for s in state)", """
        lstm, state = nn.LSTM(3, 3), None
        for _ in range(3):
            out, state = lstm(net(x), state)  # here
            loss = out.sum()
            TRAIN
    """),
    "cell-pair": (CARRIED, "h = h.detach()\n    c = c.detach()", """
        cell, h, c = nn.LSTMCell(3, 3), torch.zeros(5, 3), torch.zeros(5, 3)
        for _ in range(3):
            h, c = cell(net(x), (h, c))  # here
            loss = h.sum()
            TRAIN
    """),
    "module-state": (CARRIED, "model.hidden = tuple(s.detach() for s in model.hidden)", """
        class Tagger(nn.Module):
            def __init__(self):
                super().__init__()
                self.lstm = nn.LSTM(3, 3)
                self.hidden = torch.zeros(1, 3), torch.zeros(1, 3)
            def forward(self, x):
                out, self.hidden = self.lstm(x, self.hidden)  # here
                return out
        def fit(model, opt):
            for _ in range(3):
                loss = model(x).sum()
                TRAIN
        tagger = Tagger()
        fit(tagger, sgd(tagger))
    """),
    "previous-output": (CARRIED, "previous = previous.detach()", """
        previous = torch.zeros(5, 3)
        for _ in range(3):
            out = net(x)
            loss = F.mse_loss(out, previous)
            TRAIN
            previous = out  # here
    """),
    "list": (CARRIED, "range(3):\n    losses = []", """
        losses = []
        for _ in range(3):
            for row in range(2):
                losses.append(net(x[row]).sum())  # here
            loss = torch.stack(losses).mean()
            TRAIN
    """),
    "teacher": (CARRIED, "mlp(3, 3)(x).detach()", """
        target = mlp(3, 3)(x)  # here
        for _ in range(3):
            loss = F.mse_loss(net(x), target)
            TRAIN
    """),
    "features": (CARRIED, "encoder(x).detach()", """
        encoder = mlp(3, 3)
        features = encoder(x)  # here
        for _ in range(3):
            for batch in features.split(2):
                loss = net(batch).sum()
                TRAIN
    """),
    "old-policy": (CARRIED, "log_softmax(-1).detach()", """
        old = net(x).log_softmax(-1)  # here
        for _ in range(3):
            loss = (net(x).log_softmax(-1) - old).exp().mean()
            TRAIN
    """),
    "forward-outside": (CARRIED, "range(3):\n    out = net(x)\n    loss =", """
        out = net(x)
        loss = out.pow(2).mean()  # here
        for _ in range(3):
            TRAIN
    """),
    "attack": (CARRIED, "net(x).detach()", """
        clean = net(x)  # here
        adversarial = x + 0.1
        for _ in range(3):
            adversarial = adversarial.detach().requires_grad_()
            F.mse_loss(net(adversarial), clean).backward()
            adversarial = adversarial + adversarial.grad.sign()
    """),
    "penalty-outside": (CARRIED, "range(3):\n    penalty = sum(", """
        penalty = sum(p.pow(2).sum() for p in net.parameters())  # here
        for _ in range(3):
            loss = net(x).sum() + penalty
            TRAIN
    """),
    "shared-helper": (CARRIED, "no_grad():\n    target =", """
        def describe(image):
            return {"style": net(image)}
        target = describe(x)  # here
        image = x.clone().requires_grad_()
        opt = torch.optim.Adam([image])
        for _ in range(2):
            loss = F.mse_loss(describe(image)["style"], target["style"])
            TRAIN
    """),
    "derivative": (CARRIED, "range(3):\n    grid =", """
        x.requires_grad_()
        grid = x * 2  # here
        for _ in range(3):
            (slope,) = torch.autograd.grad(net(grid).sum(), x, create_graph=True)
            loss = slope.pow(2).mean() + net(grid).sum()
            TRAIN
    """),
    "while": (CARRIED, "h = h.detach()", """
        h, steps = x, 0
        while steps < 3:
            h = net(h)  # here
            loss = h.sum()
            TRAIN
            steps += 1
    """),
    "parameters": (LEAF, "with torch.no_grad():\n        p -=", """
        net(x).sum().backward()
        for p in net.parameters():
            p -= 0.1 * p.grad  # here
    """),
    "initialisation": (LEAF, "with torch.no_grad():\n    net[0].weight.fill_(1)", """
        net[0].weight.fill_(1)  # here
    """),
    "running-sum": (LEAF, "torch.tensor(0.0)\n", """
        loss = torch.tensor(0.0, requires_grad=True)
        loss += net(x).sum()  # here
        TRAIN
    """),
    "normalised-input": (LEAF, "x = x / 255", """
        x.requires_grad_()
        x /= 255  # here
        net(x).sum().backward()
    """),
    "split-columns": (VIEW, "a = a.clone()", """
        a, b = net(x).split([1, 2], dim=1)
        a[0] = 0  # here
        (a * b).sum().backward()
    """),
    "rows": (VIEW, None, """
        h = net(x)
        for row in h:
            row += 1  # here
        h.sum().backward()
    """),
    "no-flag": (UNUSED, "x.requires_grad_()\nout", """
        out = net(x).sum()
        torch.autograd.grad(out, x)  # here
    """),
    "column": (UNUSED, None, """
        x.requires_grad_()
        out = net(x).sum()
        torch.autograd.grad(out, x[:, 0])  # here
    """),
    "cut": (UNUSED, None, """
        x.requires_grad_()
        out = net(x.detach()).sum()  # here
        torch.autograd.grad(out, x)
    """),
    "latent": (OPTIMIZED, "net(x).detach().requires_grad_()", """
        latent = net(x)  # here
        torch.optim.Adam([latent])
    """),
    "rebound-weight": (GRAD, ".detach().requires_grad_()", """
        w = torch.randn(3, requires_grad=True)
        for _ in range(3):
            (x @ w).pow(2).sum().backward()
            w = w - 0.1 * w.grad  # here
    """),
    "scaled-weight": (GRAD, "(torch.randn(3) * 0.1).requires_grad_()", """
        w = torch.randn(3, requires_grad=True) * 0.1  # here
        (x @ w).sum().backward()
        print(w.grad.norm())
    """),
}  # fmt: skip


@pytest.mark.parametrize(("rule", "written", "text"), BUGS.values(), ids=BUGS)
def test_source_and_traceback_name_the_line_and_the_fix_runs(rule, written, text, tmp_path):
    project = Project(tmp_path, source := source_of(text))
    outcome = project.run()
    assert outcome.status != 0
    for findings in (ours(project.check()), project.explain(outcome.output)):
        assert [(f.rule, f.span.start.line) for f in findings] == [(rule, marked_line(source))]
    assert bool(findings[0].fixes) == (written is not None)
    for fix in findings[0].fixes:
        project = Project(tmp_path, source)
        project.apply(fix)
        assert written in project.source or fix is not findings[0].fixes[0], project.source
        project.assert_runs()
        assert ours(project.check()) == []


# Bugs in a model that the analysis cannot see.
HIDDEN = 'def hidden(a, b):\n    return eval("mlp(a, b)")\n'
ONLY_IN_TRACEBACKS = {
    "normalised": (WRITE, """
        features = hidden(3, 3)(x)
        features /= features.norm()  # here
        features.sum().backward()
    """),
    "gan": (STEP, """
        critic = hidden(3, 1)
        c_opt = sgd(critic)
        for _ in range(2):
            score = critic(net(x)).mean()
            score.backward(retain_graph=True)
            c_opt.step()  # here
            (-score).backward()
            opt.step()
    """),
    "state": (CARRIED, """
        cell, h = hidden(3, 3), x
        for _ in range(2):
            h = cell(h)  # here
            h.sum().backward()
    """),
    "custom-function": (VIEW, """
        class Reverse(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x.view_as(x)
            @staticmethod
            def backward(ctx, grad):
                return -grad
        h = Reverse.apply(net(x))  # here
        h.relu_().sum().backward()
    """),
}  # fmt: skip


@pytest.mark.parametrize(("rule", "text"), ONLY_IN_TRACEBACKS.values(), ids=ONLY_IN_TRACEBACKS)
def test_a_traceback_finds_what_source_cannot_prove(rule, text, tmp_path):
    project = Project(tmp_path, source := source_of(HIDDEN + textwrap.dedent(text)))
    finding = project.crash()
    assert (finding.rule, finding.span.start.line) == (rule, marked_line(source))
    for fix in finding.fixes:
        project = Project(tmp_path, source)
        project.apply(fix)
        project.assert_runs()


GAN = """
    critic = mlp(3, 1)
    c_opt = torch.optim.SGD(critic.parameters(), lr=0.1{fused})
    score = critic(net(x)).mean()
    c_loss, g_loss = score - critic(x).mean(), -score
    wanted = [
        *torch.autograd.grad(c_loss, list(critic.parameters()), retain_graph=True),
        *torch.autograd.grad(g_loss, list(net.parameters()), retain_graph=True),
    ]
    weights = [*critic.parameters(), *net.parameters()]
    expected = [weight.detach() - 0.1 * grad for weight, grad in zip(weights, wanted)]
    c_loss.backward(retain_graph=True)
    c_opt.step()
    c_opt.zero_grad()
    opt.zero_grad()
    g_loss.backward()
    opt.step()
    assert all(torch.allclose(a, b, atol=1e-6) for a, b in zip(weights, expected))
"""


@pytest.mark.parametrize(
    ("fused", "severity"), [("", Severity.ERROR), (", fused=True", Severity.WARNING)]
)
def test_the_reordering_gives_each_network_the_gradient_of_its_own_loss(fused, severity, tmp_path):
    project = Project(tmp_path, source_of(GAN.format(fused=fused)))
    assert project.run().status != 0
    (finding,) = ours(project.check())
    assert (project.text_at(finding.span), finding.severity) == ("c_opt.step()", severity)
    project.apply(finding.fixes[0])
    project.assert_runs()
    plainly_reordered = project.source.replace("inputs=list(critic.parameters())", "")
    plainly_reordered = plainly_reordered.replace("backward(inputs=", "backward(); (")
    assert "AssertionError" in Project(tmp_path, plainly_reordered).run().output


def test_a_model_alone_warns_of_a_write_that_training_will_meet():
    (finding,) = ours(findings_in(source_of("""
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(3, 3)
            def forward(self, x):
                out = self.fc(x).relu()
                out += x
                return out
    """)))  # fmt: skip
    assert (finding.rule, finding.severity) == (WRITE, Severity.WARNING)


def test_a_retained_graph_that_raises_nothing_is_reported_for_its_stale_gradients():
    (finding,) = ours(findings_in(source_of("""
        w = torch.zeros(3, requires_grad=True)
        opt, scale = torch.optim.SGD([w], lr=0.1), w.exp()
        for _ in range(3):
            opt.zero_grad()
            scale.sum().backward(retain_graph=True)
            opt.step()
    """)))  # fmt: skip
    assert (finding.rule, finding.severity) == (CARRIED, Severity.WARNING)


def test_a_loop_that_runs_once_by_default_is_no_error(tmp_path):
    project = Project(tmp_path, source_of("""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--repeats", type=int, default=1)
        out = net(x)
        for _ in range(parser.parse_args().repeats):
            loss = out.sum()
            TRAIN
    """))  # fmt: skip
    project.assert_runs()
    assert Severity.ERROR not in [finding.severity for finding in ours(project.check())]


def test_a_jacobian_loop_is_no_training_loop(tmp_path):
    project = Project(tmp_path, source_of("""
        x.requires_grad_()
        out = net(x)
        for i in range(3):
            torch.autograd.grad(out[:, i].sum(), x)
    """))  # fmt: skip
    finding = project.crash()
    assert finding.rule == "backward-twice"
    project.apply(finding.fixes[0])
    project.assert_runs()
