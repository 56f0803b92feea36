"""Sizes that conflict whatever the constructor's arguments are. Real torch confirms each."""

import pytest

from tests.support.analysis import program

BLOCK = """
class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.size = heads, width // heads
        self.first = nn.Linear(width, width)
        self.second = nn.Linear(width,  width)
        self.conv, self.out = nn.Conv2d(3, 64, 3), nn.Linear(64 * 49, 2)
    def forward(self, x):
        batch, length, _ = x.shape
        x = self.first(x).view(batch, length, self.heads, self.size).flatten(2)
        return x + self.second(x)
    def look(self, images):
        return self.out(self.conv(images.permute(0, 3, 1, 2)).flatten(1))
"""
RUN = "block = Block(8, 2)\nblock(torch.ones(2, 3, 8))\nblock.look(torch.ones(2, 9, 9, 3))\n"


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("(width, width)", "(width, 2 * width)", "reshape-size-mismatch"),
        ("(width,  width)", "(2 * width, width)", "matmul-shape-mismatch"),
        ("(width,  width)", "(width, 2 * width)", "broadcast-mismatch"),
        ("(3, 64, 3)", "(3, 128, 3)", "matmul-shape-mismatch"),
    ],
)
def test_a_multiple_of_an_unknown_width_is_found(breaking, old, new, rule):
    assert breaking(BLOCK, old, new) == [rule]
    exec(program(BLOCK + RUN), {})
    with pytest.raises(RuntimeError):
        exec(program(BLOCK.replace(old, new) + RUN), {})


def test_a_batch_may_be_meant_to_be_one(alarms):
    assert alarms("def guide(n: int):\n    return torch.ones(2 * n, 4) * torch.ones(n, 4)\n") == []


def test_a_view_of_an_unknown_tensor_is_taken_to_be_contiguous(breaking):
    source = """
        import hub
        tiles = hub.images().view(2, 4, 2, 4).permute(0, 2, 1, 3)
        tiles.contiguous().view(4, 16)
    """
    assert breaking(source, ".contiguous()") == ["view-non-contiguous"]
