"""In-place operations in a model whose training loop is out of sight."""

BLOCK = """
class Block(nn.Module):
    def __init__(self, is_fast):
        super().__init__()
        self.is_fast, self.fast, self.slow = is_fast, nn.Linear(4, 4), nn.LayerNorm(4)
    def mix(self, x):
        if self.is_fast:
            return self.fast(x)
        return self.slow(x)
    def forward(self, x: torch.Tensor):
        x = x * 2
        x = x + self.mix(x).tanh()
        return x
"""


def test_both_branches_save_what_is_overwritten(breaking):
    assert breaking(BLOCK, "x = x + ", "x += ") == ["inplace-modified-saved-tensor"]


def test_a_branch_that_saves_nothing_may_be_the_one_that_runs(breaking):
    assert breaking(BLOCK.replace("self.slow(x)", "x + 1"), "x = x + ", "x += ") == []
