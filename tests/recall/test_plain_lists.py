"""Layers in a plain list, in the forms that real models have."""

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
