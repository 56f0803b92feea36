import pytest

from tests.support.analysis import program
from tests.support.assists import applied, assert_runs, assert_runs_with_torchvision, offered

TITLE = "Capture this layer's output"
NET = program("""
    class Net(nn.Module):
        def __init__(self, extra=True):
            super().__init__()
            self.fc = nn.Linear(4, 6)
            self.body = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(6, 5))
            self.blocks = nn.ModuleList()
            for _ in range(2):
                self.blocks.append(nn.Linear(5, 5))
            self.rnn = nn.LSTM(5, 3)
            self.extra = nn.Tanh() if extra else None
            self.loss = nn.MSELoss()

        def forward(self, x):
            x = self.blocks[1](self.blocks[0](self.body(self.fc(x))))
            x, _ = self.rnn(x)
            return x if self.extra is None else self.extra(x)


    net = Net()
    x = torch.randn(20, 4)
    out = net(x)
""")
VISION = program("""
    from torchvision import models

    model = models.resnet18(weights="DEFAULT")
    model.fc = nn.Linear(512, 7)
    model.eval()
    with torch.no_grad():
        scores = model(torch.randn(2, 3, 64, 64))
    print(model.layer4[1].conv1, model.layer4[-1], model.conv1.weight, model.layer2[0].stride)
""").replace(", model.layer2[0].stride", "")


def test_in_a_class_it_keeps_a_copy_on_the_model(tmp_path):
    result = applied(NET, "self.fc = ", TITLE)
    assert (
        "        self.loss = nn.MSELoss()\n"
        "        self.fc_output = None\n"
        "        self.fc.register_forward_hook(self._capture_fc)\n"
        "\n"
        "    def _capture_fc(self, module, inputs, output):\n"
        "        self.fc_output = output.detach().clone()\n"
        "\n"
        "    def forward(self, x):\n"
    ) in result
    assert applied(NET, "fc(x)", TITLE) == applied(NET, "Linear(4, 6)", TITLE) == result
    checks = """
        import copy, pickle
        assert torch.equal(net.fc_output, F.linear(x, net.fc.weight, net.fc.bias))
        assert net.fc_output.min() < 0 and not net.fc_output.requires_grad
        out.sum().backward()
        for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
            twin(x[:3])
            assert (len(twin.fc_output), len(net.fc_output)) == (3, 20)
        assert not any("output" in key for key in net.state_dict())
    """
    assert_runs(tmp_path, result, checks)


def test_several_layers_of_all_sorts_can_be_captured(tmp_path):
    source = NET
    for needle in ("nn.Linear(6, 5)", "[1](self", "rnn(x)", "self.extra = ", "body(self"):
        source = applied(source, needle, TITLE)
    checks = """
        assert net.body_1_output.shape == net.body_output.shape == (20, 5)
        assert net.blocks_1_output.shape == (20, 5) and net.rnn_output.shape == (20, 3)
        assert torch.equal(net.extra_output, out)
        Net(extra=False)(x)
    """
    assert_runs(tmp_path, source, checks)


@pytest.mark.parametrize("needle", ["self.blocks = ", "self.loss", "net = ", "x = torch", "out = "])
def test_it_is_not_offered_on_what_is_no_layer(needle):
    assert TITLE not in offered(NET, needle)


def test_an_output_that_is_not_known_may_be_anything(tmp_path):
    source = NET.replace("nn.LSTM(5, 3)", "Wrapper()").replace(
        "import torch\n", "import torch as t\n"
    )
    source = source.replace("torch.randn", "t.randn").replace(
        "class Net",
        "class Wrapper(nn.Module):\n    def forward(self, x):\n        return eval('x, 1')\nclass Net",
    )
    assert_runs(tmp_path, applied(source, "rnn(x)", TITLE), "assert net.rnn_output[1] == 1")


def test_a_torchvision_model_offers_each_of_its_layers(tmp_path):
    names = [
        "conv1",
        "bn1",
        "relu",
        "maxpool",
        "layer1",
        "layer2",
        "layer3",
        "layer4",
        "avgpool",
        "fc",
    ]
    titles = [f"Capture the output of model.{name}" for name in names]
    assert list(offered(VISION, "model = ")) == titles
    result = applied(VISION, "model = ", titles[7])
    assert (
        'model = models.resnet18(weights="DEFAULT")\n'
        "captured = {}\n\n\n"
        "def capture_layer4(module, inputs, output):\n"
        '    captured["layer4"] = output.detach().clone()\n\n\n'
        "model.layer4.register_forward_hook(capture_layer4)\n"
    ) in result
    result = applied(result, "model = ", titles[-1])
    for needle in ("conv1, model", "-1]", "conv1.weight"):
        result = applied(result, needle, TITLE)
    checks = """
        assert list(captured) == ["conv1", "layer4_1_conv1", "layer4_last", "layer4", "fc"]
        assert torch.equal(captured["fc"], scores) and captured["layer4"].shape[1] == 512
    """
    assert_runs_with_torchvision(tmp_path, result, checks)


def test_in_a_function_the_hook_is_registered_once_and_before_the_loop(tmp_path):
    source = program("""
        def main():
        \tcaptured = capture_0 = 1
        \tmodel = nn.Sequential()
        \tmodel.append(nn.Linear(2, 3))
        \tfor _ in range(3):
        \t\tmodel(torch.ones(2))
        \t\tprint(model[0])
        \treturn locals()
        seen = main()
    """)
    checks = """
        assert len(seen["model"][0]._forward_hooks) == 1 and seen["captured"] == 1
        assert seen["captured_2"]["model_0"].shape == (3,)
    """
    result = applied(source, "[0])", TITLE)
    assert "    " not in result
    assert_runs(tmp_path, result, checks)


@pytest.mark.parametrize(
    "use",
    [
        "def show(net):\n    print(net.fc)\nshow(net)",
        "for one in [net]:\n    print(one.fc)",
        "print(net.fc)\ntorch.save(net, 'whole.pt')",
        "net.fc.register_forward_hook(print)\nprint(net.fc)",
    ],
)
def test_it_is_not_offered_where_a_hook_would_pile_up_or_do_harm(use):
    assert TITLE not in offered(f"{NET}{use}\n", "fc)")


def test_a_layer_is_hooked_before_its_model_is_taken_apart(tmp_path):
    source = program("""
        from torchvision import models
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = models.resnet18()
                self.body.conv1 = nn.Conv2d(1, 8, 3)
                self.body = nn.Sequential(*list(self.body.children())[:-1])
                self.head = nn.Linear(512, 2)
    """)
    result = applied(source, "self.body = ", "Capture the output of self.body.conv1")
    result = applied(result, "class Net", "Add weight initialisation")
    checks = """
        net = Net()
        net.body(torch.zeros(2, 1, 32, 32))
        assert net.body_conv1_output.shape == (2, 8, 30, 30) and not net.body_conv1_output.any()
    """
    assert_runs_with_torchvision(tmp_path, result, checks)


def test_a_layer_that_only_some_models_have_is_hooked_where_it_is_built(tmp_path):
    source = NET.replace(
        "self.extra = nn.Tanh() if extra else None",
        "self.extra = None\n        if extra:\n            self.extra = nn.Tanh()",
    )
    checks = "assert torch.equal(net.extra_output, out); Net(extra=False)(x)"
    assert_runs(tmp_path, applied(source, "extra(x)", TITLE), checks)


def test_names_clash_only_between_related_classes(tmp_path):
    others = """
class Other(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(1, 1)
class Child(Other):
    fc_output = "mine"
"""
    result = applied(applied(NET + others, "Linear(4, 6)", TITLE), "Linear(1, 1)", TITLE)
    assert result.count("def _capture_fc(") == 2
    assert_runs(tmp_path, result, "assert Child().fc_output == 'mine' and net.fc_output.any()")
