import json
from pathlib import Path

import pytest

from tests.support.analysis import program
from tests.support.assists import assert_runs, shapes_of
from torchpit.assists.table import table_of, totals_of
from torchpit.query.wording import show_shape

# Runs `model` on `x` once more, and prints each layer's outputs and counts.
MEASURE = """
    import json
    def tensors(value):
        if isinstance(value, torch.Tensor):
            return [str(list(value.shape))]
        return [shape for part in value or () for shape in tensors(part)]
    real = {}
    for path, layer in model.named_modules():
        real[path] = {"class": type(layer).__name__, "outputs": []}
        layer.register_forward_hook(lambda _, __, y, own=real[path]: own["outputs"].append(tensors(y)))
    model(x)
    for path, layer in model.named_modules():
        sizes = [(p.numel(), p.requires_grad) for p in layer.parameters()]
        real[path]["counts"] = [sum(n for n, _ in sizes), sum(n for n, flag in sizes if flag)]
    print(json.dumps(real))
"""
MODELS = {
    "a reused pool, a frozen layer and a lazy one": """
        class Net(nn.Module):
            def __init__(self, classes=10):
                super().__init__()
                self.scale = nn.Parameter(torch.ones(3, 1, 1))
                self.register_buffer("mean", torch.zeros(3, 1, 1))
                self.conv1, self.conv2 = nn.Conv2d(3, 6, 5), nn.Conv2d(6, 16, 5, bias=False)
                self.norm, self.pool = nn.BatchNorm2d(16), nn.MaxPool2d(2)
                self.head = nn.Sequential(nn.Flatten(), nn.LazyLinear(20), nn.Linear(20, classes))
                self.skip = None
            def forward(self, x):
                x = self.pool(self.conv1((x - self.mean) * self.scale))
                return self.head(self.pool(self.norm(self.conv2(x))))
        model, x = Net(), torch.randn(2, 3, 32, 32)
        model.conv1.requires_grad_(False)
    """,
    "shared layers and tied weights": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.words, self.out = nn.Embedding(50, 8), nn.Linear(8, 50)
                self.out.weight = self.words.weight
                self.steps = nn.ModuleList([nn.Linear(8, 8)] * 3)
                self.again = self.steps[0]
                self.rnn = nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True)
                self.extra = nn.ParameterList([torch.ones(8), torch.ones(2, 2)])
            def forward(self, x):
                x = self.words(x)
                for step in self.steps:
                    x = step(x)
                return self.out(self.rnn(x)[0])
        model, x = Net(), torch.zeros(2, 7, dtype=torch.long)
    """,
    "depth and options from flags": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--depth", type=int, default=5)
        parser.add_argument("--width", type=int, default=8)
        parser.add_argument("--bias", action="store_true")
        args = parser.parse_args()
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(args.width, args.width, bias=args.bias)
                self.norm = nn.Identity() if args.bias else nn.LayerNorm(args.width)
            def forward(self, x):
                return self.norm(self.fc(x))
        model = nn.Sequential(*[Block() for _ in range(args.depth)], nn.Linear(args.width, 2))
        x = torch.randn(3, args.width)
    """,
    "torch's transformer, by name": """
        from collections import OrderedDict
        encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 3)
        model = nn.Sequential(OrderedDict(stem=nn.Linear(4, 8), encoder=encoder))
        x = torch.randn(2, 5, 4)
    """,
}


def summaries(source, **modules):
    return [model.summary for model in shapes_of(program(source), **modules).models()]


def unfolded(layer, path=""):
    yield path, layer
    for child in layer.layers:
        start = int(child.name) if child.name.isdecimal() else None
        for name in [child.name] if start is None else range(start, start + child.repeats):
            yield from unfolded(child, f"{path}.{name}".lstrip("."))


@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_torch(tmp_path, name):
    source = program(MODELS[name]).rstrip(" ") + "model(x)\n"
    real = json.loads(assert_runs(tmp_path, source, MEASURE).splitlines()[-1])
    [model] = shapes_of(source).models()
    ours = dict(unfolded(model.summary))
    assert list(ours) == list(real)
    for path, layer in ours.items():
        calls = list(dict.fromkeys(map(tuple, real[path]["outputs"])))
        assert layer.kind.removeprefix("Lazy") in real[path]["class"], path
        assert [layer.parameters, layer.trainable] == real[path]["counts"], path
        assert [tuple(map(show_shape, shapes)) for shapes in layer.outputs] == calls, path


@pytest.mark.parametrize(
    "layer",
    [
        "timm.create_model('vit')",
        "given",
        "nn.Linear(given, 2)",
        "nn.LazyLinear(2)",
        "nn.utils.weight_norm(nn.Linear(2, 2))",
        "nn.Linear(2, 2) if given else None",
        "nn.Sequential(*[nn.Linear(2, 2) for _ in range(given)])",
        "nn.ModuleDict({key: nn.Linear(2, 2) for key in given})",
        "nn.MultiheadAttention(4, 2, **given)",
        "growing(depth)",
        "torchvision.models.vit_b_16()",
    ],
)
def test_what_is_not_known_stays_so(layer):
    [net] = summaries(f"""
        import timm, torchvision
        def growing(depth):
            layers, width = [], 2
            for index in range(depth):
                layers.append(nn.Linear(width, width))
                if index == 3:
                    width = 4
            return nn.Sequential(*layers)
        class Net(nn.Module):
            def __init__(self, given, depth=6):
                super().__init__()
                self.known, self.other = nn.Linear(2, 3), {layer}
            def forward(self, x):
                return self.other(x) if False else self.known(x)
    """)
    assert (net.parameters, net.layers[0].parameters) == (None, 9)
    assert totals_of(net) == "number of parameters not known"


def test_settings_and_code_out_of_sight_leave_the_count_alone():
    [net] = summaries("""
        import trainer
        class Net(nn.Module):
            def __init__(self, config):
                super().__init__()
                self.config, self.rate, self.cache = config, config.rate, None
                self.body = nn.Sequential(nn.Linear(2, 3), nn.ReLU())
            def forward(self, x):
                return F.dropout(self.body(x), self.config.get("rate", self.rate))
        net = Net(trainer.CONFIG)
        trainer.fit(net)
    """)
    assert ([layer.name for layer in net.layers], net.parameters) == (["body"], 9)


CLASSES = """
    class Block(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(width, width))
        def forward(self, x):
            return self.body(x)
    class Net(nn.Module):
        def __init__(self, width=4):
            super().__init__()
            self.block, self.me = Block(width), None
            for one in self.modules():
                one.train()
        def forward(self, x):
            return self.block(x)
"""


def test_the_models_are_the_modules_that_no_other_holds():
    assert [(m.name, m.kind, m.parameters) for m in summaries(CLASSES)] == [(None, "Net", 20)]
    script = """
    small, large, loss = Net(2), torch.compile(nn.DataParallel(Net(8))), nn.MSELoss()
    small.me = small
    again = small.to("cpu")
    """
    found = summaries(CLASSES + script)
    assert [(m.name, m.kind, m.parameters) for m in found] == [
        ("small", "Net", 6),
        ("large", "Net", 72),
    ]


def test_a_class_is_shown_as_its_script_builds_and_calls_it():
    script = "import torch\nfrom main import Net\nNet(3)(torch.ones(5, 3))"
    [net] = summaries(CLASSES, train=script)
    assert totals_of(net) == "input [5, 3] · 12 parameters"


def test_a_bounded_table_loses_depth_first_and_then_length():
    [net] = summaries(CLASSES)
    assert len(table_of(net, most_rows=4)) == len(table_of(net)) == 5
    assert [row.split("  ")[0] for row in table_of(net, most_rows=2)[1:]] == [
        "Net",
        "└ block: Block",
        "… and 2 more",
    ]
    [wide] = summaries("model = nn.Sequential(*[nn.Linear(2, n) for n in (1, 2, 3, 4, 5, 6)])")
    assert table_of(wide, most_rows=4)[-1] == "… and 4 more"


def test_torchvision_s_classifiers_have_the_recorded_counts():
    fixture = Path(__file__).parent.parent / "data" / "fixtures" / "torchvision.json"
    recorded = json.loads(fixture.read_text("utf-8"))["models"]
    for name, real in recorded.items():
        [model] = summaries(f"import torchvision\nmodel = torchvision.models.{name}()")
        if real["children"] is None:
            assert model.parameters is None, name
        else:
            counts = {"": model.parameters} | {one.name: one.parameters for one in model.layers}
            assert counts == real["parameters"], name


def test_fine_tuning_shows_what_is_trainable_until_a_stage_is_changed():
    source = """
        from torchvision import models
        model = models.resnet18(weights="DEFAULT")
        for parameter in model.parameters():
            parameter.requires_grad = False
        model.fc = nn.Linear(model.fc.in_features, 2)
    """
    assert totals_of(*summaries(source)) == "11,177,538 parameters, 1,026 trainable"
    [changed] = summaries(source + "    model.layer4[1].conv2 = nn.Conv2d(512, 512, 1)")
    assert changed.parameters is None
