"""`train()` and `eval()`, where the layers or their dropout rates are out of sight."""

import pytest

EPOCHS = """
import hub
model = {}
opt = torch.optim.AdamW(model.parameters())
for epoch in range(hub.epochs):
    model.train()
    for batch in hub.batches():
        opt.zero_grad()
        model(**batch).sum().backward()
        opt.step()
    model.eval()
    for batch in hub.held_out():
        with torch.no_grad():
            scores = model(**batch)
        hub.metric(scores.argmax(-1))
"""
MODELS = pytest.mark.parametrize(
    "source",
    [
        EPOCHS.format("hub.load('name')"),
        EPOCHS.format("nn.Sequential(nn.Linear(4, 4), nn.Dropout(hub.rate))").replace("**", ""),
    ],
    ids=["model", "rate"],
)


@MODELS
def test_a_dropped_eval_is_found(breaking, source):
    assert breaking(source, "model.eval()", "pass") == ["missing-eval"]


@MODELS
def test_a_dropped_train_is_found(breaking, source):
    assert breaking(source, "model.train()", "pass") == ["missing-train"]


@pytest.mark.parametrize("call", ["model.train()", "model.eval()"])
def test_a_model_with_no_such_layer_needs_neither(breaking, call):
    assert breaking(EPOCHS.format("nn.Linear(4, 4)").replace("**", ""), call, "pass") == []


def test_a_rollout_is_no_evaluation(breaking):
    source = EPOCHS.format("hub.load('name')").replace("hub.metric(", "hub.env.make().step(")
    assert breaking(source, "model.eval()", "pass") == []


def test_validation_now_and_then_leaves_eval_mode_on(breaking):
    source = """
        import hub
        model = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
        opt = torch.optim.SGD(model.parameters())
        for x in hub.batches():
            opt.zero_grad()
            model(x).sum().backward()
            opt.step()
            if hub.is_due():
                model.eval()
                with torch.no_grad():
                    print(model(hub.held_out()))
                model.train()
    """
    assert breaking(source, "model.train()", "pass") == ["missing-train"]
    assert breaking(source, "model.train()", "hub.resume(model)") == []


@pytest.mark.parametrize("call", ["train", "eval"])
def test_an_engine_steps_and_clears_but_leaves_the_mode(breaking, call):
    source = """
        import hub
        model = hub.initialize()
        for epoch in range(hub.epochs):
            model.train()
            for batch in hub.batches():
                model.backward(model(**batch).loss)
                model.step()
            model.eval()
            for batch in hub.held_out():
                with torch.no_grad():
                    hub.metric(model(**batch))
    """
    assert breaking(source, f"model.{call}()", "pass") == [f"missing-{call}"]


def test_training_and_validation_may_share_a_generator(breaking):
    source = """
        import hub
        def logged(batches):
            for batch in batches:
                yield batch
        model = hub.load("name")
        opt = torch.optim.SGD(model.parameters())
        for epoch in range(hub.epochs):
            model.train()
            for batch in logged(hub.batches()):
                opt.zero_grad()
                model(batch).sum().backward()
                opt.step()
            model.eval()
            with torch.no_grad():
                for batch in logged(hub.held_out()):
                    hub.metric(model(batch))
    """
    assert breaking(source, "model.eval()", "pass") == ["missing-eval"]


def test_a_configuration_file_may_turn_dropout_on(breaking):
    source = """
        dropout = 0.0
        exec(open("settings.py").read())
        model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(dropout))
        opt = torch.optim.SGD(model.parameters())
        for batch in torch.randn(100, 4):
            opt.zero_grad()
            model(batch).sum().backward()
            opt.step()
        model.eval()
        with torch.no_grad():
            print(model(torch.randn(9, 4)))
    """
    assert breaking(source, "model.eval()", "pass") == ["missing-eval"]
