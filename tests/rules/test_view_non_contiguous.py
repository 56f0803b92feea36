import pytest

from tests.support.analysis import findings_in, fixed, program
from tests.support.project import Project
from torchpit.rulekit import Severity

RULE = "view-non-contiguous"
OPAQUE = "def opaque(x):\n    return eval('x')\n"


def found(source, **modules):
    return [finding for finding in findings_in(source, **modules) if finding.rule == RULE]


FAILING = {
    "alias": "import torch as T\nT.transpose(T.zeros(2, 3), 0, 1).view(-1)\n",
    "imported-function": "from torch import permute as p, ones\np(ones(2, 3), (1, 0)).view(6)\n",
    "property": program("torch.zeros(2, 3).T.view(-1)\n"),
    "slice": program("torch.zeros(2, 5, 3)[:, 1:].view(-1, 3)\n"),
    "expand": program("torch.zeros(1, 3).expand(4, 3).view(-1)\n"),
    "inherited": program("(torch.zeros(2, 3).t().clone().double() * 2).view(-1)\n"),
    "view-as": program("torch.zeros(2, 3).t().view_as(torch.zeros(6))\n"),
    "parenthesised": program("x = torch.zeros(2, 3).t()\ny = (x + 1).view(-1)\n"),
    "multi-line": program("""
        flat = (
            torch.zeros(2, 3, 4)
            .permute(0, 2, 1)  # channels first
            .view(
                2,
                -1,
            )
        )
    """),
    "helper": program("""
        def swap(t):
            return t.transpose(-1, -2)
        def flatten(t):
            return t.view(t.size(0), -1)
        flatten(torch.zeros(2, 3, 4))
        flatten(swap(torch.zeros(2, 3, 4)))
    """),
    "attribute": program("""
        class Table(nn.Module):
            def __init__(self):
                super().__init__()
                self.table = torch.zeros(3, 4).t()
            def forward(self):
                return self.table.view(-1)
        Table()()
    """),
}


@pytest.mark.parametrize("source", FAILING.values(), ids=FAILING)
@pytest.mark.parametrize("choice", [".contiguous()", ".reshape"])
def test_found_in_source_and_traceback_and_both_fixes_work(source, choice, tmp_path):
    project = Project(tmp_path, source)
    (finding,) = [finding for finding in project.check() if finding.rule == RULE]
    assert finding.severity is Severity.ERROR
    assert project.crash().span == finding.span
    project.apply(next(fix for fix in finding.fixes if choice in fix.title))
    assert choice in project.source
    project.assert_runs()
    assert found(project.source) == []


def test_names_the_shapes_and_the_cause_in_another_file():
    helpers = program("def swap(t):\n    return t.permute(0, 2, 1)\n")
    source = program("from helpers import swap\nswap(torch.zeros(2, 3, 4)).view(2, -1)\n")
    (finding,) = found(source, helpers=helpers)
    assert "[2, 4, 3] into [2, 12]" in finding.message
    assert "`permute`" in finding.message
    assert [(n.span.path.name, n.span.start.line) for n in finding.related] == [("helpers.py", 5)]


def test_unknown_sizes_give_a_warning_that_names_the_exception():
    (finding,) = found(program("def f(x):\n    return x.transpose(1, 2).view(x.size(0), -1)\n"))
    assert finding.severity is Severity.WARNING
    assert "unless a size is 1 or the input comes already permuted" in finding.message


SILENT = {
    "split": "def f(x, h, w):\n    b, n, c = x.shape\n    return x.transpose(1, 2).view(b, c, h, w)\n",
    "unknown-source": "from lib import load\nload().transpose(1, 2).view(4, -1)\n",
    "guarded": (
        "x = torch.zeros(2, 3).t()\nif not x.is_contiguous():\n    x = x.contiguous()\nx.view(-1)\n"
    ),
    "one-branch": "def f(flag):\n    x = torch.zeros(2, 3)\n    if flag:\n        x = x.t()\n    x.view(-1)\n",
    "expected": "import pytest\nwith pytest.raises(RuntimeError):\n    torch.zeros(2, 3).t().view(-1)\n",
    "handled": "x = torch.zeros(2, 3).t()\ntry:\n    x.view(-1)\nexcept RuntimeError:\n    x.reshape(-1)\n",
    "numpy": "import numpy as np\nnp.zeros((2, 4)).T.view(np.int64)\n",
    "caller-permutes": "def f(x):\n    return x.t().view(-1)\nf(torch.zeros(2, 3).t())\n",
    "single-token": "def f(x):\n    b, h, t, d = x.shape\n    return x.transpose(1, 2).view(b, 1, -1)\n",
}


@pytest.mark.parametrize("source", SILENT.values(), ids=SILENT)
def test_silent(source):
    assert found(program(source)) == []


@pytest.mark.parametrize("write", ["flat[0] = 1", "flat.add_(1)\nprint(x)"])
def test_no_copy_is_offered_where_a_write_must_reach_the_original(write):
    (finding,) = found(program(f"x = torch.zeros(2, 3) + 1\nflat = x.t().view(-1)\n{write}\n"))
    assert finding.fixes == ()
    assert "has to reach the original" in finding.related[-1].message


def test_traceback_alone_picks_the_failing_view_of_two(tmp_path):
    line = "x.view(3, 2).sum() + x.view(-1).sum()"
    project = Project(tmp_path, program(f"{OPAQUE}x = opaque(torch.zeros(2, 3).t())\n{line}\n"))
    assert found(project.source) == []
    finding = project.crash()
    assert project.text_at(finding.span) == "x.view(-1)"
    project.apply(finding.fixes[0])
    project.assert_runs()


def test_a_view_inside_a_library_is_not_blamed_on_the_users_view(tmp_path):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "flattener.py").write_text("def flatten(x):\n    return x.t().view(-1)\n")
    source = program("""
        import sys
        sys.path.append("site-packages")
        from flattener import flatten
        flatten(torch.zeros(6).view(2, 3))
    """)
    finding = Project(tmp_path, source).crash()
    assert (finding.rule, finding.span.start.line, finding.fixes) == (RULE, 7, ())


def test_a_changed_line_gets_no_fix(tmp_path):
    project = Project(tmp_path, program("torch.zeros(2, 3).t().view(-1)\n"))
    output = project.run().output
    project = Project(tmp_path, program("torch.zeros(2, 3).view(6)\n"))
    assert [finding.fixes for finding in project.explain(output)] == [()]


def test_fix_keeps_crlf_and_wide_characters():
    source = program("名 = '🔥'; y = torch.zeros(2, 3).t().view(\n    -1  # 展平\n)\n").replace(
        "\n", "\r\n"
    )
    (finding,) = found(source)
    assert fixed(source, finding.fixes[0]) == source.replace(".view", ".contiguous().view")
