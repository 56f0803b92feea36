import textwrap

import pytest

from tests.support.analysis import findings_in, program
from tests.support.assists import applied, assert_runs, offered, run

TITLE = "Check gradients for NaN"
SETUP = program("""
    import os

    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    poison = float(open("poison").read()) if os.path.exists("poison") else 1.0
    model[1].bias.register_hook(lambda gradient: gradient * poison)
""")


def training(step, setup=""):
    body = textwrap.indent(textwrap.dedent(step).strip("\n"), "    ")
    loss = "    loss = model(torch.randn(8, 4)).square().mean()"
    return f"{SETUP}{textwrap.dedent(setup)}\nfor i in range(6):\n{loss}\n{body}\n"


def run_poisoned(folder, source, poison="nan"):
    """Also checks that it runs quietly on sound gradients."""
    assert assert_runs(folder, source) == ""
    (folder / "poison").write_text(poison)
    return run(folder, source)


def assert_names_the_culprit(outcome):
    assert outcome.output.endswith(
        "FloatingPointError: The gradient of 1.bias is NaN or infinite\n"
    )


PLAIN = training("optimizer.zero_grad()\nloss.backward()\n# Update.\noptimizer.step()")


def test_it_raises_before_the_step_and_names_the_parameter(tmp_path):
    result = applied(PLAIN, "optimizer.step", TITLE)
    assert result.endswith(
        "    loss.backward()\n"
        "    for name, parameter in model.named_parameters():\n"
        "        if parameter.grad is not None and not parameter.grad.isfinite().all():\n"
        '            raise FloatingPointError(f"The gradient of {name} is NaN or infinite")\n'
        "    # Update.\n"
        "    optimizer.step()\n"
    )
    assert applied(PLAIN, "for i", TITLE) == applied(PLAIN, "loss.backward", TITLE) == result
    assert TITLE not in offered(PLAIN, "optimizer = ")
    assert_names_the_culprit(run_poisoned(tmp_path, result))


def test_it_is_not_offered_outside_the_loop():
    source = PLAIN.replace("for i", "if True:\n for i").replace("\n    ", "\n     ")
    assert TITLE in offered(source, "for i") and TITLE not in offered(source, "if True")


def test_it_adds_no_finding_on_a_gpu():
    source = PLAIN.replace("1))\n", "1)).cuda()\n").replace("4))", "4, device='cuda'))")
    source += "    print(loss.item(), loss.item())\n"
    assert findings_in(applied(source, "optimizer.step", TITLE)) == findings_in(source) == []


@pytest.mark.parametrize(("clip", "poison"), [("norm_", "nan"), ("value_", "inf")])
def test_it_comes_before_clipping_and_inside_accumulation(tmp_path, clip, poison):
    source = training(f"""
        (loss / 2).backward()
        if i % 2 == 1:
            if i > 0:
                nn.utils.clip_grad_{clip}(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
    """)
    result = applied(source, "optimizer.step", TITLE)
    assert "    if i % 2 == 1:\n        for name, parameter in" in result
    assert_names_the_culprit(run_poisoned(tmp_path, result, poison))


def test_it_stays_after_a_backward_pass_that_shares_a_block_with_the_clipping(tmp_path):
    source = training("""
        with torch.enable_grad():
            loss.backward()
            nn.utils.clip_grad_value_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    """)
    assert_names_the_culprit(run_poisoned(tmp_path, applied(source, "optimizer.step", TITLE)))


@pytest.mark.parametrize(
    "clipping",
    ["", "scaler.unscale_(optimizer)\nnn.utils.clip_grad_norm_(model.parameters(), 1)\n"],
)
def test_with_a_scaler_an_overflow_is_reported_and_training_goes_on(tmp_path, clipping):
    source = training(
        f"optimizer.zero_grad()\nscaler.scale(loss).backward()\n{clipping}"
        "scaler.step(optimizer)\nscaler.update()",
        "scaler = torch.amp.GradScaler('cpu')",
    )
    source += "assert all(p.isfinite().all() for p in model.parameters())\n"
    source += "assert scaler.get_scale() == (2**16 if poison == 1 else 2**10)\n"
    outcome = run_poisoned(tmp_path, applied(source, "scaler.step", TITLE), "inf")
    assert outcome == (0, "The gradient of 1.bias is NaN or infinite\n" * 6)


@pytest.mark.parametrize(
    "source",
    [
        "def train(model, optimizer, scaler, x):\n    optimizer.zero_grad()\n"
        "    scaler.scale(model(x)).backward()\n    scaler.step(optimizer)\n",
        training(
            "optimizer.zero_grad()\naccelerator.backward(loss)\noptimizer.step(optimizer)",
            "import accelerate\naccelerator = accelerate.Accelerator()",
        ).replace("step(optimizer)", "step()"),
    ],
)
def test_it_does_not_raise_where_a_scaler_may_be_at_work(source):
    result = applied(program(source), ".step(", TITLE)
    assert "print(" in result and "raise" not in result


GAN = program("""
    G, D = nn.Linear(2, 2), nn.Linear(2, 1)
    opt_g, opt_d = torch.optim.Adam(G.parameters()), torch.optim.Adam(D.parameters())
    name = "run"
    for _ in range(2):
        opt_d.zero_grad()
        D(G(torch.randn(3, 2)).detach()).mean().backward()
        opt_d.step()
        opt_g.zero_grad()
        D(G(torch.randn(3, 2))).mean().backward()
        opt_g.step()
    assert name == "run"
""")


def test_each_optimizer_gets_a_check_of_its_own_model(tmp_path):
    both = applied(GAN, "for _", TITLE)
    assert both.index("D.named_") < both.index("opt_d.step") < both.index("G.named_")
    assert_runs(tmp_path, both)
    one = applied(GAN, "opt_d.step", TITLE)
    assert "G.named_" not in one
    assert applied(one, "for _", TITLE).count("named_parameters") == 2


def test_without_one_model_it_goes_through_the_optimizer(tmp_path):
    source = training(
        """
        (loss + head(torch.tensor([1])).sum()).backward()
        for one in (optimizer, sparse):
            one.step()
            one.zero_grad()
        """,
        "head = nn.Embedding(3, 2, sparse=True)\nsparse = torch.optim.SparseAdam(head.parameters())",
    )
    outcome = run_poisoned(tmp_path, applied(source, "one.step", TITLE))
    assert outcome.output.endswith("A gradient of shape [1] is NaN or infinite\n")


def test_a_helper_that_trains_several_models_checks_the_one_that_it_is_given(tmp_path):
    source = program("""
        def update(net, other, optimizer):
            optimizer.zero_grad()
            (net(torch.ones(2)) + other(torch.ones(2)).detach()).sum().backward()
            optimizer.step()
        a, b = nn.Linear(2, 2), nn.Linear(2, 2)
        update(a, b, torch.optim.Adam(a.parameters()))
        update(b, a, torch.optim.Adam(b.parameters()))
    """)
    result = applied(source, "optimizer.step", TITLE)
    assert "other.named_parameters" not in result
    assert_runs(tmp_path, result)


@pytest.mark.parametrize(
    ("setup", "step"),
    [
        ("", "nn.utils.clip_grad_norm_(model.parameters(), 1, error_if_nonfinite=True)\n{}"),
        ("", "if not any(p.grad.isnan().any() for p in model.parameters()):\n    {}"),
        (
            "def check(net):\n    for p in net.parameters():\n        assert p.grad.isfinite().all()",
            "check(model)\n{}",
        ),
        ("", "optimizer.step(lambda: loss)"),
        ("", "print(loss); {}"),
        ("import gym\nenv = gym.make('a')", "env.step(1)"),
        ("plan = torch.optim.lr_scheduler.StepLR(optimizer, 1)", "plan.step()"),
    ],
)
def test_it_is_not_offered(setup, step):
    source = training(
        "optimizer.zero_grad()\nloss.backward()\n" + step.format("optimizer.step()"), setup
    )
    assert TITLE not in offered(source, ".step(")
