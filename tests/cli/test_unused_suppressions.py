import json

import pytest

from tests.cli.programs import HELPER, USES_HELPER, VIEW, write

ON = ("--extend-select", "unused-suppression")
VIEW_RULE = "view-non-contiguous"


def messages(command, *arguments):
    findings = json.loads(command("check", *arguments, "--output-format", "json").stdout)
    return [finding["message"] for finding in findings]


def test_it_is_off_by_default_and_names_a_mistyped_rule(command, tmp_path):
    write(tmp_path, a="x = 1  # torchpit: ignore[backward-twice, backwards-twice]\n")
    assert messages(command) == []
    assert messages(command, *ON) == [
        "`backward-twice` reports nothing here",
        "there is no rule `backwards-twice`; did you mean `backward-twice`?",
    ]


@pytest.mark.parametrize(
    "program",
    [
        VIEW.replace("(6)", f"(6)  # torchpit: ignore[{VIEW_RULE}]"),
        f"# torchpit: ignore-file[{VIEW_RULE}]\n{VIEW}",
        "x = 1  # torchpit: ignore[unrecognized-error]\n",
        "x = 1  # torchpit: ignore[load-without-map-location]\n",
        f"x = 1  # torchpit: ignore[{VIEW_RULE}, unused-suppression]\n",
        f"x = 1 +  # torchpit: ignore[{VIEW_RULE}]\n",
    ],
)
def test_a_comment_that_may_be_needed_is_left(command, tmp_path, program):
    write(tmp_path, a=program)
    assert messages(command, *ON, "--ignore", "checkpoints") == []


def test_a_comment_that_the_analysis_did_not_reach_is_left(command, tmp_path, monkeypatch):
    monkeypatch.setattr("torchpit.interpreter.entries.MAIN_STEPS", 1000)
    ending = "x = x + 1\n" * 2000 + f"y.view(6)  # torchpit: ignore[{VIEW_RULE}]"
    write(tmp_path, a=VIEW.replace("flat = y.view(6)", ending))
    assert messages(command, *ON) == []


def test_a_comment_is_used_by_a_caller_that_was_not_given(command, tmp_path):
    write(tmp_path, helper=HELPER.replace("(-1)", f"(-1)  # torchpit: ignore[{VIEW_RULE}]"))
    assert len(messages(command, *ON, "helper.py")) == 1
    write(tmp_path, train=USES_HELPER)
    assert messages(command, *ON, "helper.py") == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("  # torchpit: ignore[backward-twice, USED]", "  # torchpit: ignore[USED]"),
        ("  # torchpit: ignore[USED, backward-twice]", "  # torchpit: ignore[USED]"),
        ("  # torchpit: ignore[USED]\n# torchpit: ignore-file[backward-twice]", "  # torchpit: ignore[USED]"),
        (".T  # torchpit: ignore[backward-twice] why  # torchpit: ignore[USED]", ".T  # why  # torchpit: ignore[USED]"),
        ("  # torchpit: ignore[USED]\nz = 1  # torchpit: ignore[USED, backward-twice]", "  # torchpit: ignore[USED]\nz = 1"),
        ("  # torchpit: ignore[backward-twice]  # torchpit: ignore[USED]", "  # torchpit: ignore[USED]"),
    ],
)  # fmt: skip
def test_the_fix_removes_only_the_unused_name(command, tmp_path, before, after):
    def program(ending):
        return VIEW.rstrip() + ending.replace("USED", VIEW_RULE) + "\n"

    write(tmp_path, a=program(before))
    assert command("check", *ON, "--diff").stdout == ""
    command("check", *ON, "--fix", "--unsafe-fixes")
    assert (tmp_path / "a.py").read_text() == program(after)
