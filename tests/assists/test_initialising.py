import textwrap

import pytest

from tests.support.analysis import program
from tests.support.assists import applied, assert_runs, assert_runs_with_torchvision, offered

TITLE = "Add weight initialisation"
NET = program("""
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(16, 64, 3, bias=False)
            self.norm = nn.BatchNorm2d(64, affine=False)
            self.head = nn.Sequential(nn.Flatten(), nn.Linear(64, 200))  # the head
            # self.spare = nn.Dropout()

        # Runs it.
        def forward(self, x):
            return self.head(self.norm(self.conv(x)))
""")
CHECKS = """
    net = Net()
    assert abs(net.conv.weight.std() - (2 / 144) ** 0.5) < 0.01
    assert abs(net.head[1].weight.std() - 0.01) < 0.001 and not net.head[1].bias.any()
    net(torch.randn(2, 16, 3, 3)).sum().backward()
"""


def model(constructor, arguments="", base="nn.Module", above="", below=""):
    body = textwrap.indent(textwrap.dedent(constructor).strip("\n"), " " * 8)
    header = f"class Net({base}):\n    def __init__(self{arguments}):\n        super().__init__()"
    return program(f"{textwrap.dedent(above)}\n{header}\n{body}\n{textwrap.dedent(below)}")


def initialised(source, **modules):
    return applied(source, "class Net", TITLE, **modules)


def test_it_writes_a_method_for_the_kinds_that_the_class_has(tmp_path):
    result = initialised(NET)
    assert result == program("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv = nn.Conv2d(16, 64, 3, bias=False)
                self.norm = nn.BatchNorm2d(64, affine=False)
                self.head = nn.Sequential(nn.Flatten(), nn.Linear(64, 200))  # the head
                self.apply(self._init_weights)
                # self.spare = nn.Dropout()

            def _init_weights(self, module):
                if isinstance(module, nn.Conv2d):
                    nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
                    if module.bias is not None:
                        nn.init.zeros_(module.bias)
                elif isinstance(module, nn.BatchNorm2d):
                    if module.weight is not None:
                        nn.init.ones_(module.weight)
                    if module.bias is not None:
                        nn.init.zeros_(module.bias)
                elif isinstance(module, nn.Linear):
                    nn.init.normal_(module.weight, std=0.01)
                    if module.bias is not None:
                        nn.init.zeros_(module.bias)

            # Runs it.
            def forward(self, x):
                return self.head(self.norm(self.conv(x)))
    """).rstrip(" ")
    assert_runs(tmp_path, result, CHECKS)


def test_it_is_offered_on_the_header_and_in_the_constructor():
    assert TITLE in offered(NET, "super()")
    assert TITLE not in offered(NET, "return self.head")


def test_every_kind_of_convolution_and_norm_runs(tmp_path):
    source = model("""
        self.convs = nn.ModuleList([nn.Conv1d(4, 4, 1), nn.ConvTranspose3d(4, 4, 1, bias=False)])
        self.norms = nn.ModuleDict({
            "instance": nn.InstanceNorm1d(4), "group": nn.GroupNorm(2, 4), "rms": nn.RMSNorm(4),
            "bare": nn.RMSNorm(4, elementwise_affine=False), "layer": nn.LayerNorm(4, bias=False),
        })
        self.block = nn.TransformerEncoderLayer(4, 2, 8)
        self.words = nn.Embedding(500, 4)
    """)
    checks = """
        net = Net()
        assert not net.convs[0].bias.any() and not net.block.linear1.bias.any()
        assert net.words.weight.std() > 0.9
        nn.init.zeros_(net.norms["rms"].weight)
        net.apply(net._init_weights)
        assert net.norms["rms"].weight.all()
    """
    assert_runs(tmp_path, initialised(source), checks)


def test_tabs_line_ends_quotes_and_a_missing_last_line_end_are_kept(tmp_path):
    source = NET.partition("\n\n    # Runs")[0] + "\nKIND = 'net'"
    result = initialised(source.replace("    ", "\t").replace("\n", "\r\n"))
    assert "    " not in result and "\n" not in result.replace("\r\n", "")
    assert "\t\t\tnn.init.kaiming_normal_(module.weight, nonlinearity='relu')\r\n" in result
    assert_runs(tmp_path, result, "assert not Net().head[1].bias.any()")
    at_the_end = initialised(model("self.fc = nn.Linear(2, 2)").rstrip())
    assert_runs(tmp_path, at_the_end, "assert not Net().fc.bias.any()")


@pytest.mark.parametrize(
    ("imports", "prefix", "expected"),
    [
        ("import torch as th", "th.nn.", "th.nn.init.normal_("),
        ("import torch.nn as tnn", "tnn.", "isinstance(module, tnn.Linear)"),
        ("from torch.nn import Linear, Module, init", "", "  init.normal_("),
        ("from torch.nn import Linear, Module", "", "import torch\nfrom torch.nn import"),
    ],
)
def test_it_spells_names_as_the_file_does(tmp_path, imports, prefix, expected):
    source = (
        f"{imports}\nclass Net({prefix}Module):\n  def __init__(this) -> None:\n"
        f"    super().__init__()\n    this.fc = {prefix}Linear(2, 2)\n"
    )
    result = initialised(source)
    assert expected in result
    assert f"  def _init_weights(this, module: {prefix}Module) -> None:\n    if " in result
    assert_runs(tmp_path, result, "assert not Net().fc.bias.any()")


def test_a_name_that_is_taken_is_avoided(tmp_path):
    source = model("self._init_weights = False\nself.fc = nn.Linear(2, 2)")
    assert_runs(tmp_path, initialised(source), "assert not Net().fc.bias.any()")


def test_lazy_layers_are_skipped(tmp_path):
    source = model(
        "self.body = nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d(), nn.Flatten(), "
        "nn.LazyLinear(8), nn.Linear(8, 2))"
    )
    checks = "net = Net(); net.body(torch.ones(2, 3, 5, 5)); assert not net.body[4].bias.any()"
    assert_runs(tmp_path, initialised(source), checks)


def test_a_torchvision_model_keeps_its_weights_but_its_new_head_does_not(tmp_path):
    source = model(
        """
        self.backbone = models.resnet18(weights="DEFAULT")
        self.backbone.fc = nn.Linear(self.backbone.fc.in_features, 7)
        self.stem = nn.Sequential(*list(models.resnet18(weights="DEFAULT").children())[:4])
        self.mixed = nn.Sequential(models.resnet18(weights="DEFAULT"), nn.Linear(1000, 2))
        self.neck = nn.Conv2d(8, 8, 1)
        """,
        above="from torchvision import models",
    )
    checks = """
        net = Net()
        new = [net.backbone.fc, net.mixed[1], net.neck]
        assert not any(layer.bias.any() for layer in new)
        old = {*net.parameters()} - {p for layer in new for p in layer.parameters()}
        assert all((parameter == 0.25).all() for parameter in old)
    """
    assert_runs_with_torchvision(tmp_path, initialised(source), checks)


@pytest.mark.parametrize(
    "kept",
    [
        "self.kept = given",
        "self.kept = copy.deepcopy(given)",
        "self.kept = eval('given')",
        "self.kept = nn.Linear(2, 2)\nself.kept.load_state_dict(given.state_dict())",
        "self.kept = nn.Linear(2, 2)\nself.kept.bias.data.copy_(given.bias)",
        "self.kept = nn.Linear(2, 2)\nself.kept.bias.data = given.bias.data",
        "self.kept = nn.Linear(2, 2)\nself.kept.bias = nn.Parameter(given.bias.detach())",
        "self.kept = nn.Linear(2, 2)\nwith torch.no_grad():\n    self.kept.bias[:] = 3",
        "self.kept = nn.Linear(2, 2)\neval('fill')(self.kept)",
        "self.kept = nn.Linear(2, 2).requires_grad_(False)",
        "self.kept = nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2))",
        "self.kept = Careful()",
    ],
)
@pytest.mark.parametrize("caller", ["", "net = Net(nn.Linear(2, 2))"])
def test_layers_with_weights_of_their_own_are_left_alone(tmp_path, kept, caller):
    above = """
        import copy
        def fill(layer):
            layer.bias.data.fill_(3)
        class Careful(nn.Linear):
            def __init__(self):
                super().__init__(2, 2)
                nn.init.constant_(self.bias, 3)
    """
    forward = "    def forward(self, x):\n        return self.new(self.kept(x))\n"
    source = model(f"{kept}\nself.new = nn.Linear(2, 2)", ", given", above=above) + forward + caller
    result = initialised(source)
    assert "self.new.apply(" in result
    checks = "net = Net(nn.Linear(2, 2)); assert net.kept.bias.all() and not net.new.bias.any()"
    assert_runs(tmp_path, result, checks)


def test_optional_layers_beside_a_kept_one_work_for_any_arguments(tmp_path):
    source = model(
        """
        self.kept = eval("nn.Linear(2, 2)")
        self.a = nn.Linear(2, 2) if flag else None
        self.b = None
        if flag:
            self.b = nn.Linear(2, 2)
            self.c = nn.ModuleList()
            for _ in range(2):
                self.c.append(nn.Linear(2, 2))
        """,
        ", flag",
        below="net = Net(True)",
    )
    checks = """
        Net(False)
        assert net.kept.bias.all()
        assert not any(layer.bias.any() for layer in (net.a, net.b, *net.c))
    """
    assert_runs(tmp_path, initialised(source), checks)


def test_sizes_that_are_not_known_do_not_count_as_layers():
    source = model("self.width = width\nself.fc = nn.Linear(width, 2)", ", width")
    assert "self.apply(" in initialised(source)


def test_a_base_class_out_of_sight_keeps_its_layers_and_its_method():
    source = model(
        "self.fc = nn.Linear(2, 2)", base="PreTrainedModel", above="from transformers import *"
    )
    source += "    def forward(self, x):\n        return self.fc(x)\n"
    assert "self.fc.apply(self._init_layer)" in initialised(source)


def test_blocks_from_another_file_and_from_a_loop_count(tmp_path):
    blocks = model("self.conv = nn.Conv1d(2, 2, 1)").replace("Net", "Block")
    source = model(
        "self.blocks = nn.ModuleList(Block() for _ in range(depth))",
        ", depth=3",
        above="from blocks import Block",
    )
    checks = "assert not any(block.conv.bias.any() for block in Net().blocks)"
    assert_runs(tmp_path, initialised(source, blocks=blocks), checks, blocks=blocks)


@pytest.mark.parametrize(
    ("constructor", "below"),
    [
        ("self.rnn = nn.LSTM(2, 2)\nself.norm = nn.BatchNorm1d(2, affine=False)", ""),
        ("self.fc = nn.LazyLinear(2)", ""),
        ("self.fc = nn.Linear(2, 2)\nself.load_state_dict(torch.load('a.pt'))", ""),
        ("self.fc = nn.Linear(2, 2)\neval('load_pretrained')(self)", ""),
        ("self.a = nn.Linear(2, 2)\nself.b = nn.Linear(2, 2)\nself.a.weight.data.normal_()", ""),
        (
            "self.fc = nn.Linear(2, 2)",
            "Net().apply(lambda m: hasattr(m, 'bias') and nn.init.normal_(m.weight))",
        ),
    ],
)
def test_it_is_not_offered_where_it_has_nothing_to_do(constructor, below):
    assert TITLE not in offered(model(constructor, below=below), "class Net")


def test_it_is_not_offered_on_other_classes():
    source = model("self.fc = nn.Linear(2, 2)", base="object", below="Net()")
    assert TITLE not in offered(source, "class Net")


def test_it_is_not_offered_on_a_block_that_its_parent_initialises():
    parent = """
        class Whole(nn.Module):
            def __init__(self):
                super().__init__()
                self.block = Net()
                nn.init.normal_(self.block.fc.weight)
        Whole()
    """
    assert TITLE not in offered(model("self.fc = nn.Linear(2, 2)", below=parent), "class Net")
