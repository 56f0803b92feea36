import os
import pty
import re
from contextlib import redirect_stderr

import pytest

from tests.cli.programs import HELPER, USES_HELPER, VIEW, write
from torchpit.cli import progress


def line_after(output, text):
    lines = output.split("\n")
    index = next(index for index, line in enumerate(lines) if text in line)
    return lines[index], lines[index + 1]


def test_full_shows_the_story_and_the_fix(torchpit, tmp_path):
    write(tmp_path, train=VIEW)
    output = torchpit("check").stdout
    without_the_rule_s_words = re.sub(r"(?<=\]: ).*|(?<=--- ).*|(?<=\): ).*", "…", output)
    assert without_the_rule_s_words.split("\n") == [
        "error[view-non-contiguous]: …",
        " --> train.py:5:8",
        "   |",
        " 4 | y = x.t()",
        "   |     ----- …",
        " 5 | flat = y.view(6)",
        "   |        ^^^^^^^^^",
        "   |",
        "help (safe): …",
        " 5 - flat = y.view(6)",
        " 5 + flat = y.contiguous().view(6)",
        "   = for more, run `torchpit rule view-non-contiguous`",
        "",
        "Found 1 error in 1 file (1 fixable with --fix).",
        "",
    ]


def test_concise_is_one_line_a_finding(torchpit, tmp_path):
    write(tmp_path, train=VIEW)
    finding, summary = torchpit("check", "--output-format", "concise").stdout.splitlines()
    assert finding.startswith("train.py:5:8: error[view-non-contiguous]: ")
    assert summary == "Found 1 error in 1 file (1 fixable with --fix)."


def test_related_line_in_another_file(torchpit, tmp_path):
    write(tmp_path, helper=HELPER, train=USES_HELPER)
    output = torchpit("check").stdout
    assert output.index("--> helper.py:2:12") < output.index("::: train.py:4:")


def test_underline_allows_for_tabs_wide_and_combining_characters(torchpit, tmp_path):
    write(tmp_path, train=VIEW.replace("flat =", "if True:\n\t名 = '🔥e\u0301',"))
    source, underline = line_after(torchpit("check").stdout, "名 =")
    assert source == " 6 |     名 = '🔥e\u0301', y.view(6)"
    assert underline == "   |" + " " * 17 + "^" * 9


@pytest.mark.parametrize(
    ("before", "encoding"),
    [("名🔥", "ascii"), ("\x1b[2J\x07\x9b\u202e\f", "utf-8"), ("long " * 500, "utf-8")],
)
def test_any_line_is_shown_short_harmless_and_aligned(torchpit, tmp_path, before, encoding):
    write(tmp_path, train=VIEW.replace("flat =", f"flat = '{before}',"))
    output = torchpit("check", PYTHONIOENCODING=encoding).stdout
    source, underline = line_after(output, "', y.view(6)")
    assert source.index("y.view") == underline.index("^")
    assert len(source) < 200
    assert output.replace("\n", "").isprintable()


def test_span_of_many_lines_is_shortened(torchpit, tmp_path):
    write(tmp_path, train=VIEW.replace("view(6)", "view(\n" + "    1,\n" * 10 + "    6,\n)"))
    excerpt = torchpit("check").stdout.partition("help (")[0]
    assert excerpt.count("|     1,") == 2
    assert "...\n 17 | )\n    | ^\n" in excerpt


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(torchpit, tmp_path, no_color, is_coloured):
    write(tmp_path, train=VIEW)
    screen, terminal = pty.openpty()
    torchpit("check", "--output-format", "concise", stdout=terminal, NO_COLOR=no_color)
    output = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"train.py:5:8" in output
    assert (b"\x1b[" in output) == is_coloured


def test_a_long_run_draws_a_bar_on_a_terminal_and_wipes_it(command, tmp_path, monkeypatch):
    write(tmp_path, a=VIEW, b=VIEW)
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_IT_SHOWS", 0)
    monkeypatch.setenv("TERM", "xterm")
    assert command("check").stderr == ""
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stream, redirect_stderr(stream):
        command("check")
        print("end", file=stream, flush=True)
        output = b""
        while b"end" not in output:
            output += os.read(screen, 4096)
    os.close(screen)
    bar = "Checking [============>           ] 1/2 files"
    assert output.decode() == f"\r{bar}\r\r{' ' * len(bar)}\rend\r\n"


def test_verbose_names_a_file_that_the_budget_cut_short(command, tmp_path, monkeypatch):
    monkeypatch.setattr("torchpit.interpreter.entries.MAIN_STEPS", 1000)
    write(tmp_path, a=VIEW, deep=VIEW + "x = x + 1\n" * 2000)
    assert command("check").stderr == ""
    done = command("check", "--verbose")
    assert re.findall(r"(\w+\.py): the step budget", done.stderr) == ["deep.py"]
    assert "Found 2 errors" in done.stdout


def test_closed_pipe_keeps_the_exit_status(torchpit, tmp_path):
    write(tmp_path, train=VIEW)
    reader, writer = os.pipe()
    os.close(reader)
    done = torchpit("check", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_each_file_of_a_fix_has_its_heading(command, tmp_path):
    (tmp_path / "sizes.py").write_text("WIDTH = 7\n")
    (tmp_path / "train.py").write_text(
        "import torch\nfrom sizes import WIDTH\ntorch.nn.Linear(WIDTH, 2)(torch.ones(4, 13).view(-1, 7))\n"
    )
    fix = command("check", "train.py").stdout.partition("help (unsafe)")[2]
    order = [
        fix.index(text) for text in ("::: sizes.py", "WIDTH = 13", "::: train.py", "flatten(1))")
    ]
    assert order == sorted(order)
