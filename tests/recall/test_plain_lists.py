"""Layers in a plain list, in the forms that real models have."""

import pytest

from tests.support.analysis import program

BLOCKS = """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
    def forward(self, x):
        return self.fc(x)

class Net(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.head = nn.Linear(4, 1)
        self.blocks = nn.ModuleList([Block() for _ in range(depth)])
    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)
"""


def test_blocks_of_the_users_own_class_are_missed_too(breaking):
    assert breaking(BLOCKS, "nn.ModuleList", "list") == ["unregistered-parameter"]


def test_loading_weights_by_hand_registers_nothing(breaking):
    loader = "def load(net, params):\n    net.blocks[0].fc.weight = nn.Parameter(params['w'])\n"
    assert breaking(BLOCKS + loader, "nn.ModuleList", "list") == ["unregistered-parameter"]


def test_blocks_from_timm_are_layers(breaking):
    source = "from timm.models.vision_transformer import Block as Part\n" + BLOCKS
    source = source.replace("[Block()", "[Part(4, 2)")
    assert breaking(source, "nn.ModuleList", "list") == ["unregistered-parameter"]


def test_a_list_has_no_methods_of_a_module(breaking):
    source = "layers = nn.ModuleList()\nlayers.add_module('first', nn.Linear(4, 4))\n"
    assert breaking(source, "nn.ModuleList", "list") == ["unregistered-parameter"]
    with pytest.raises(AttributeError):
        exec(program(source.replace("nn.ModuleList", "list")), {})


def test_a_base_class_out_of_sight_registers_no_list(breaking):
    source = "import lightning\n" + BLOCKS.replace(
        "Net(nn.Module)", "Net(lightning.LightningModule)"
    )
    source = source.replace("(depth)])", "(depth)])\n        self.save_hyperparameters()")
    assert breaking(source, "nn.ModuleList", "list") == ["unregistered-parameter"]


def test_nor_does_its_constructor(breaking):
    source = "import hub\n" + BLOCKS.replace("Net(nn.Module)", "Net(hub.Model, nn.Module)")
    head, _, tail = source.rpartition("super().__init__()")
    source = f"{head}super().__init__(depth){tail}"
    assert breaking(source, "nn.ModuleList", "list") == ["unregistered-parameter"]


def test_code_that_is_given_the_layers_may_register_them(breaking):
    source = BLOCKS.replace("(depth)])", "(depth)])\n        adopt(self, self.blocks)")
    assert breaking(source, "nn.ModuleList", "list") == []
