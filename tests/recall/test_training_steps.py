"""Mistakes in a training step whose model, or whose optimizer too, is out of sight."""

import pytest

HUB_MODEL = """
import hub
model = hub.load("name")
opt = torch.optim.AdamW(model.parameters())
for batch in hub.batches():
    loss = model(**batch).loss
    opt.zero_grad()
    loss.backward()
    opt.step()
    hub.report(loss.item())
"""
NO_CALLER = """
def fit(model, opt, batches):
    for x, y in batches:
        loss = F.mse_loss(model(x), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
"""
AFTER_A_WARM_UP = """
import hub
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters())
for index in range(100_000):
    if index > 1000:
        loss = model(hub.sample()).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
        print(model.weight.grad.norm())
"""
TWO_OPTIMIZERS = """
def update(agent, batches):
    for x in batches:
        agent.critic_opt.zero_grad()
        agent.critic(x).mean().backward()
        agent.critic_opt.step()
        loss = agent.actor(x).mean()
        agent.opt.zero_grad()
        loss.backward()
        agent.opt.step()
"""
LOOPS = pytest.mark.parametrize(
    "source", [HUB_MODEL, NO_CALLER, AFTER_A_WARM_UP, TWO_OPTIMIZERS], ids=range(4)
)


def line_with(source, text):
    (line,) = (line.strip() for line in source.split("\n") if text in line and "critic" not in line)
    return line


@LOOPS
def test_a_dropped_zero_grad_is_found(breaking, source):
    assert breaking(source, line_with(source, "zero_grad"), "pass") == ["missing-zero-grad"]


@LOOPS
def test_a_step_before_backward_is_found(breaking, source):
    step = line_with(source, "step()")
    source = source.replace(step, "pass").replace("loss.backward()", f"loss.backward(); {step}")
    swapped = f"{step}; loss.backward()"
    assert breaking(source, f"loss.backward(); {step}", swapped) == ["gradients-not-applied"]


@pytest.mark.parametrize(
    "clearing",
    [
        "hub.finish(opt)",
        "hub.finish(model)",
        "hub.clear_everything()",
        "model.zero_grad()",
        "[p.grad.zero_() for p in model.parameters()]",
        "for p in model.parameters(): p.grad = None",
    ],
)
def test_other_ways_of_clearing_count(alarms, clearing):
    assert alarms(HUB_MODEL.replace("opt.zero_grad()", clearing)) == []


def test_an_engine_clears_its_own_gradients(alarms):
    source = NO_CALLER.replace("opt.zero_grad()", "pass").replace("opt.step", "model.step")
    assert alarms(source) == []


def test_an_unknown_scheduler_is_not_taken_for_an_optimizer(alarms):
    assert alarms(NO_CALLER.replace("opt.step()", "model.schedule.step(); opt.step()")) == []


def test_a_step_may_apply_the_gradients_of_the_last_pass(alarms):
    source = """
        model = nn.Linear(4, 1)
        opt = torch.optim.SGD(model.parameters())
        for x in torch.randn(100, 4):
            opt.step()
            opt.zero_grad()
            model(x).sum().backward()
    """
    assert alarms(source) == []


def test_one_optimizer_may_step_before_the_backward_pass_of_another(alarms):
    source = """
        def update(first, second, losses):
            first.zero_grad()
            second.zero_grad()
            losses[0].backward()
            first.step()
            losses[1].backward()
            second.step()
    """
    assert alarms(source) == []


def test_every_model_of_an_optimizer_has_to_be_cleared(breaking):
    source = """
        encoder, decoder = nn.Linear(4, 2), nn.Linear(2, 4)
        opt = torch.optim.SGD([*encoder.parameters(), *decoder.parameters()])
        for x in torch.randn(100, 4):
            encoder.zero_grad()
            decoder.zero_grad()
            decoder(encoder(x)).sum().backward()
            opt.step()
    """
    assert breaking(source, "encoder.zero_grad()", "pass") == ["missing-zero-grad"]


def test_a_loss_is_kept_before_it_is_scaled(breaking):
    source = HUB_MODEL.replace("for batch", "total = 0\nfor batch").replace(
        "loss.backward()", "total += loss.detach().float(); (loss / 4).backward()"
    )
    assert breaking(source, ".detach()") == ["graph-accumulated"]


def test_fabric_leaves_the_clearing_to_the_user(breaking):
    source = """
        from lightning.fabric import Fabric
        fabric, model = Fabric(), nn.Linear(4, 1)
        model, opt = fabric.setup(model, torch.optim.SGD(model.parameters()))
        for x in fabric.setup_dataloaders(torch.utils.data.DataLoader(torch.randn(100, 4))):
            opt.zero_grad()
            fabric.backward(model(x).sum())
            fabric.clip_gradients(model, opt, max_norm=1.0)
            opt.step()
    """
    assert breaking(source, "opt.zero_grad()", "pass") == ["missing-zero-grad"]


UNSEEN_TRAINING = """
import hub
model, average = nn.Linear(4, 1), hub.copies()
opt = torch.optim.SGD(model.parameters())
for batch in hub.batches():
    loss = model(batch).sum() + hub.penalty(model(batch))
    hub.show(loss)
    opt.zero_grad()
    loss.backward()
    opt.step()
    for name, weight in model.named_parameters():
        average[name].mul_(0.99).add_(weight, alpha=0.01)
"""


def test_what_unseen_code_did_before_the_clearing_is_gone(breaking):
    swap = "loss.backward()\n    opt.step()", "opt.step()\n    loss.backward()"
    assert breaking(UNSEEN_TRAINING, *swap) == ["gradients-not-applied"]


def test_a_moving_average_clears_no_gradient(breaking):
    assert breaking(UNSEEN_TRAINING, "opt.zero_grad()", "pass") == ["missing-zero-grad"]
