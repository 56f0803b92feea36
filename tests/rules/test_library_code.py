"""Working functions with no known caller, whose unknown values once added up to an error."""

import pytest

from tests.support.analysis import findings_in, program
from tests.support.project import Project
from torchpit.rulekit import Severity

# Each with a use that real torch runs, and that the analysis does not see.
WORKING = {
    "a rank learnt in one branch": (
        """
        def convolve(x, weight, shadow, is_flat, is_averaged):
            weight = shadow if is_averaged else weight
            return F.conv1d(x, weight) if is_flat else F.conv2d(x, weight)
        """,
        "convolve(torch.ones(1, 1, 3, 3), torch.ones(1, 1, 2, 2), None, False, False)",
    ),
    "a loop that may have one pass": (
        """
        def pick(scores):
            targets = torch.zeros(1, dtype=torch.long)
            for row in range(len(scores)):
                print(scores[row][targets[row]])
        """,
        "pick(torch.ones(1, 3))",
    ),
    "an empty placeholder": (
        """
        class Box:
            def __init__(self, tensor=None):
                self.tensor = torch.Tensor() if tensor is None else tensor
            def number(self):
                return self.tensor.item()
        """,
        "Box(torch.ones(1)).number()",
    ),
    "the old order of embedding_bag": (
        """
        def bags():
            return F.embedding_bag(torch.ones(5, 3), torch.tensor([1, 2, 4]), torch.tensor([0, 2])) + 1
        """,
        "bags()",
    ),
    "the log of a difference": (
        """
        def log_gap(p):
            p = nn.Parameter(p).clamp(0.1, 0.4)
            return torch.log(torch.abs(torch.log1p(-p) - torch.log(p)))
        """,
        "assert log_gap(torch.rand(3)).isfinite().all()",
    ),
}


@pytest.mark.parametrize(("source", "use"), WORKING.values(), ids=WORKING)
def test_it_runs_and_raises_no_alarm(source, use, tmp_path):
    Project(tmp_path, f"{program(source)}\n{use}\n").assert_runs()
    serious = (Severity.ERROR, Severity.WARNING)
    assert [f.message for f in findings_in(program(source)) if f.severity in serious] == []
