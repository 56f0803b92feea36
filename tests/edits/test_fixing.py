from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.analysis import MAIN, ROOT, program, snapshot_of
from tests.support.project import Project
from torchpit.check.analyzer import check
from torchpit.check.fixing import fix, fix_in_rounds
from torchpit.cli.offered import Offers
from torchpit.edits.fixes import Fix
from torchpit.edits.text import TextEdit, apply_edits, moved
from torchpit.project.settings import Settings
from torchpit.source.positions import LineTable, Span

RESIZE = program("layer = nn.Linear(4, 2)\nlayer(torch.ones(3, 5))\n")


def fixing(source, unsafe=False, editable=None, **modules):
    snapshot = snapshot_of(source, **modules)
    return fix(snapshot, [MAIN], Settings(), editable=editable, unsafe=unsafe)


def test_an_error_that_another_hid_is_fixed_in_a_later_round(tmp_path):
    result = fixing(program("y = torch.ones(2, 3, requires_grad=True).t().view(6).numpy()\n"))
    assert result.texts[MAIN].endswith(".t().contiguous().view(6).detach().numpy()\n")
    assert (len(result.repairs), result.report.findings) == (2, [])
    Project(tmp_path, result.texts[MAIN]).assert_runs()


def test_an_unsafe_fix_is_applied_only_on_request():
    assert fixing(RESIZE).texts == {}
    assert fixing(RESIZE, unsafe=True).texts == {MAIN: RESIZE.replace("(4, 2)", "(5, 2)")}


def test_a_lesser_fix_is_not_applied_in_place_of_one_that_cannot_edit_the_code():
    snapshot = snapshot_of(RESIZE)
    report = check(snapshot, [MAIN], Settings())
    (found,) = report.findings
    finding = replace(found, fixes=(Fix("Change nothing", ()), *found.fixes))
    report = replace(report, findings=[finding])
    result = fix_in_rounds(snapshot, report, pytest.fail, lambda _: True, unsafe=True)
    offers = Offers(snapshot, lambda _: True, None)
    assert (result.texts, offers.fixable(finding)) == ({}, None)
    assert offers.best(finding).fix.is_workaround


def test_a_file_with_a_syntax_error_is_left_alone():
    assert fixing(RESIZE + "total = 1 +\n", unsafe=True).texts == {}


def test_only_editable_files_change():
    helper = "def flatten(batch):\n    return batch.view(-1).clone()\n"
    source = program("from helper import flatten\nflatten(torch.ones(2, 3).t())\n")
    assert fixing(source, helper=helper).texts == {}
    result = fixing(source, helper=helper, editable=[ROOT / "helper.py"])
    assert result.texts == {ROOT / "helper.py": helper.replace(".view", ".contiguous().view")}


def test_a_fix_that_only_moves_the_error_to_another_caller_is_taken_back():
    source = program("""
        def make():
            return nn.Linear(4, 2)
        make()(torch.ones(3, 5))
        make()(torch.ones(3, 6))
        torch.ones(2, 3).t().view(6)
    """)
    result = fixing(source, unsafe=True)
    assert result.texts == {MAIN: source.replace(".view", ".contiguous().view")}
    assert [finding.fixes for finding in result.report.findings] == [()]


def test_a_fix_for_one_half_of_a_piece_of_advice_is_kept():
    source = program("""
        model = nn.Linear(4, 2).cuda()
        for batch in torch.utils.data.DataLoader(load_samples()):
            model(batch.cuda()).sum().backward()
    """)
    result = fix(snapshot_of(source), [MAIN], Settings(select=("performance",)), unsafe=True)
    assert result.texts == {MAIN: source.replace("samples())", "samples(), pin_memory=True)")}
    assert "`num_workers`" in result.report.findings[0].message


def test_a_workaround_is_never_applied():
    source = program("""
        from torch.utils.data import DataLoader, TensorDataset
        if __name__ == "__main__":
            for batch in DataLoader(TensorDataset(torch.ones(4, 2).cuda()), num_workers=2):
                print(batch)
    """)
    result = fixing(source, unsafe=True)
    assert "num_workers=0" in result.report.findings[0].fixes[0].title
    assert result.texts == {}


@pytest.mark.parametrize(
    ("start", "end", "new", "covered"),
    [
        (0, 1, "x\ny\n", "def"),
        (1, 3, "", "def"),
        (5, 5, "X", "Xdef"),
        (6, 7, "\n\n", "d\n\nf"),
        (8, 8, "X", "defX"),
        (4, 9, "X", "X"),
        (9, 10, "X\n", "def"),
    ],
)
def test_a_span_follows_its_text(start, end, new, covered):
    text = "ab\nc def g\nh"

    def span(first, last):
        return Span(Path(), LineTable(text).position(first), LineTable(text).position(last))

    edits = [TextEdit(span(start, end), new)]
    _, first, last = moved(span(5, 8), edits)
    assert LineTable(apply_edits(text, edits)).between(first, last) == covered
