import pytest

from tests.support.analysis import findings_in, program
from tests.support.project import Project
from torchpit.rulekit import Severity

RULE = "backward-twice"
SHARED = "w = torch.randn(3, requires_grad=True)\nh = w.exp()\na, b = h.sum(), h.mean()\n"
GAN = """
    G = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
    D = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
    g_opt, d_opt = (torch.optim.SGD(net.parameters(), lr=0.1) for net in (G, D))
    def train_g(fake):
        g_opt.zero_grad()
        (-D(fake).mean()).backward()
        g_opt.step()
    for step in range(3):
        fake = G(torch.randn(5, 4))
"""
TRAIN_D = """\
        d_opt.zero_grad()
        (D(fake).mean() - D(torch.randn(5, 2)).mean()).backward()
        d_opt.step()
"""
TRAIN_G = "        train_g(fake)\n"


def found(source):
    return [finding for finding in findings_in(source) if finding.rule == RULE]


RETAINED = {
    "plain": (
        SHARED + "a.backward()\nb.backward()\n",
        "a.backward(retain_graph=True)\nb.backward()",
    ),
    "explicit-false": (
        SHARED + "a.backward(retain_graph=False)\nb.backward()\n",
        "(retain_graph=True)",
    ),
    "positional-false": (SHARED + "a.backward(None, False)\nb.backward()\n", "(None, True)"),
    "function": (
        SHARED + "from torch.autograd import backward as go\ngo([a])\ngo([b])\n",
        "go([a], retain_graph=True)",
    ),
    "grad": (SHARED + "torch.autograd.grad(a, w)\nb.backward()\n", "grad(a, w, retain_graph=True)"),
    "three": (
        SHARED + "a.backward()\nb.backward()\n(h * 2).sum().backward()\n",
        "a.backward(retain_graph=True)\nb.backward(retain_graph=True)\n",
    ),
    "list": (
        SHARED + "for loss in [a, b]:\n    loss.backward()\n",
        "loss.backward(retain_graph=True)",
    ),
    "multi-line": (
        SHARED + "h.backward(\n    torch.ones(3),  # seed\n)\nb.backward()\n",
        "h.backward(\n    torch.ones(3),  # seed\n    retain_graph=True,\n)\n",
    ),
    "attributes": (
        """
        class Trainer:
            def __init__(self):
                self.net = nn.Linear(3, 3)
            def run(self):
                self.out = self.net(torch.randn(2, 3))
                self.first()
                self.out.mean().backward()
            def first(self):
                self.out.sum().backward()
        Trainer().run()
        """,
        "self.out.sum().backward(retain_graph=True)",
    ),
}


@pytest.mark.parametrize(("source", "expected"), RETAINED.values(), ids=RETAINED)
def test_first_fix_retains_the_graph_in_the_earlier_call(source, expected, tmp_path):
    project = Project(tmp_path, program(source))
    (finding,) = found(project.source)
    assert finding.severity is Severity.ERROR
    assert project.crash().span.start == finding.span.start
    project.apply(project.crash().fixes[0])
    assert expected in project.source
    project.assert_runs()
    assert found(project.source) == []


@pytest.mark.parametrize(
    "order", [TRAIN_D + TRAIN_G, TRAIN_G + TRAIN_D], ids=["d-first", "g-first"]
)
def test_a_gans_fake_batch_is_detached_for_the_discriminator(order, tmp_path):
    project = Project(tmp_path, program(GAN + order))
    finding = project.crash()
    assert project.text_at(finding.span) == "fake"
    project.apply(finding.fixes[0])
    assert "(D(fake.detach()).mean() - " in project.source
    assert project.source.count("detach") == 1
    project.assert_runs()


def test_no_retain_graph_after_a_step_has_changed_the_shared_weights(tmp_path):
    source = program("""
        net = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 1))
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        out = net(torch.randn(2, 3))
        out.sum().backward()
        optimizer.step()
        out.mean().backward()
    """)
    finding = Project(tmp_path, source).crash()
    assert (finding.rule, finding.fixes) == (RULE, ())
    assert "run the forward pass again" in finding.message


def test_no_retain_graph_for_a_state_carried_from_step_to_step(tmp_path):
    source = program("""
        cell, state = nn.Linear(3, 3), torch.zeros(1, 3)
        optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
        for step in range(3):
            state = cell(state).tanh()
            state.sum().backward()
            optimizer.step()
    """)
    assert found(source) == []
    assert not any("retain" in fix.title for fix in Project(tmp_path, source).crash().fixes)


WORKING = {
    "retained": SHARED + "a.backward(retain_graph=True)\nb.backward()\n",
    "created": SHARED + "torch.autograd.grad(a, w, create_graph=True)\nb.backward()\n",
    "recomputed": SHARED + "a.backward()\nh = w.exp()\nh.mean().backward()\n",
    "exclusive": SHARED + "if torch.rand(1) > 0.5:\n    a.backward()\nelse:\n    b.backward()\n",
    "same-flag": SHARED
    + "f = bool(torch.rand(1) > 0.5)\nif f:\n    a.backward()\nif not f:\n    b.backward()\n",
    "early-return": SHARED
    + "def go(f):\n    if f:\n        a.backward()\n        return\n    b.backward()\ngo(torch.rand(1) > 0.5)\n",
    "last-only": SHARED
    + "for i, loss in enumerate([a, b]):\n    loss.backward(retain_graph=i < 1)\n",
    "stops-above": SHARED + "torch.autograd.grad(a, h)\nb.backward()\n",
    "constant-part": "w = torch.randn(3, requires_grad=True)\nc = torch.ones(3).exp()\n(w * c).sum().backward()\n(w * c).mean().backward()\n",
}


@pytest.mark.parametrize("source", WORKING.values(), ids=WORKING)
def test_silent_on_what_torch_allows(source, tmp_path):
    Project(tmp_path, program(source)).assert_runs()
    assert found(program(source)) == []


def test_a_model_out_of_sight_gives_a_warning():
    source = program("""
        def step(model: nn.Module, x):
            out = model(x)
            out.sum().backward()
            out.mean().backward()
    """)
    assert [finding.severity for finding in found(source)] == [Severity.WARNING]


def test_traceback_finds_the_earlier_call_where_source_cannot_be_sure(tmp_path):
    source = program("""
        model = eval("nn.Sequential(nn.Linear(3, 3), nn.Tanh())")
        out = model(torch.randn(2, 3))
        first, second = out.sum(), out.mean()
        first.backward()
        second.backward()
    """)
    assert found(source) == []
    project = Project(tmp_path, source)
    finding = project.crash()
    assert project.text_at(finding.span) == "first.backward()"
    project.apply(finding.fixes[0])
    project.assert_runs()


@pytest.mark.parametrize("devices", ["range(gpus)", "device_ids=[0, 1]"])
@pytest.mark.parametrize(("judged", "count"), [("fake", 1), ("fake.detach()", 0)])
def test_the_graph_is_followed_through_functional_data_parallel(devices, judged, count):
    source = program(f"""
        gpus = int(input())
        def run(net, x):
            return nn.parallel.data_parallel(net, x, {devices}) if gpus > 1 else net(x)
        G, D = nn.Sequential(nn.Linear(2, 4), nn.Tanh()).cuda(), nn.Linear(4, 1).cuda()
        fake = run(G, torch.randn(8, 2, device="cuda"))
        run(D, {judged}).mean().backward()
        run(D, fake).mean().backward()
    """)
    assert [finding.rule for finding in findings_in(source)] == ["backward-twice"] * count
