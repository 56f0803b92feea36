"""Views and forward passes that are meant as they are, each beside the mistake it resembles."""

import pytest


def test_a_matrix_of_scores_may_be_square(alarms):
    source = """
        def scores(q, k, groups):
            q, k = q.view(groups.count, -1, 8), k.view(groups.count, -1, 8)
            n = q.size(1)
            return {}.view(-1, n)
    """
    assert alarms(source.format("torch.bmm(q, k.transpose(1, 2))")) == []
    assert alarms(source.format("q.relu()")) == ["view-as-transpose"]


def test_a_size_that_was_lost_may_be_the_batch_of_one(alarms):
    source = """
        import hub
        def copies(x, heads):
            _, length, width = x.shape
            x = x[:1].repeat(1, 1, 1)
            return x.view({}, length, -1)
    """
    assert alarms(source.format("int(hub.batch()) * 1")) == []
    assert alarms(source.format("4")) == ["view-as-transpose"]


@pytest.mark.parametrize(
    ("loaded", "given", "use", "is_reported"),
    [
        ("net[0]", "torch.randn(2, 4)", "print(net(x))", False),
        ("net", "torch.randn(2, 4)", "out = net(x)", False),
        ("net", "torch.randn(2, 4)", "print(net(x))", True),
        ("net[0]", "torch.tensor(hub.rows())", "print(net(x))", True),
    ],
)
def test_noise_for_a_smoke_test(alarms, loaded, given, use, is_reported):
    source = f"""
        import hub
        net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))
        {loaded}.load_state_dict(hub.weights())
        x = {given}
        {use}
    """
    assert alarms(source) == ["missing-eval"] * is_reported


@pytest.mark.parametrize(
    ("first", "test", "use", "last", "is_reported"),
    [
        ("opt.zero_grad()", "True", "x = hub.advance(net(x))", "pass", False),
        ("pass", "True", "x = net(x)", "opt.zero_grad()", False),
        ("pass", "True", "hub.metric(net(held_out))", "opt.zero_grad()", True),
        ("opt.zero_grad()", "i % 50 == 0", "hub.metric(net(held_out))", "pass", True),
    ],
)
def test_a_rollout_inside_a_training_step(alarms, first, test, use, last, is_reported):
    source = f"""
        import hub
        net = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
        opt = torch.optim.SGD(net.parameters())
        net.train()
        for i, x in enumerate(hub.batches()):
            {first}
            if {test}:
                with torch.no_grad():
                    for held_out in hub.more():
                        {use}
            net(x).sum().backward()
            opt.step()
            {last}
    """
    assert alarms(source) == ["missing-eval"] * is_reported


@pytest.mark.parametrize(("part", "expected"), [("net.head", []), ("net", ["missing-eval"])])
def test_a_pretrained_part_stays_in_eval_mode(alarms, part, expected):
    source = f"""
        import hub
        from transformers import AutoModel
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.text, self.head = AutoModel.from_pretrained(hub.name), nn.Linear(hub.width, 2)
            def forward(self, ids):
                return self.head(self.text(ids)[0])
        net = Net()
        opt = torch.optim.SGD(net.parameters())
        {part}.train()
        for ids in hub.batches():
            opt.zero_grad()
            net(ids).sum().backward()
            opt.step()
        with torch.no_grad():
            for ids in hub.held_out():
                hub.metric(net(ids))
    """
    assert alarms(source) == expected


LOSS = "F.mse_loss(self.fc(x), noisy)"


@pytest.mark.parametrize(
    ("returned", "use", "is_reported"),
    [
        (LOSS, "", False),
        (LOSS, "Net().run(torch.ones(2, 4)).backward()", False),
        (LOSS, "print(Net().eval().run(torch.ones(2, 4)))", True),
        (f"{LOSS}.item()", "", True),
        (f"{LOSS}, noisy", "", True),
        ("noisy / noisy.norm()", "", True),
        ("self.fc(noisy)", "Net().run(torch.ones(2, 4)).sum().backward()", True),
        ("(noisy.argmax(1) == 0).float().mean()", "", True),
    ],
)
def test_dropout_in_a_method_that_gives_only_a_loss(alarms, returned, use, is_reported):
    source = f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(4, 4)
            def forward(self, x):
                return self.fc(x)
            def run(self, x):
                noisy = F.dropout(self(x), 0.3)
                return {returned}
        {use}
    """
    assert alarms(source) == ["functional-dropout-always-on"] * is_reported
