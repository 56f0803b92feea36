"""The same traceback after launchers, loggers, terminals and pastes have changed it."""

import html
import io
import json
import re

import pytest

from tests.crashes.samples import MESSAGE, PLACE, TRACEBACK, place_of, prefixed, read
from torchpit.evidence.crashes.reader import read_crashes


@pytest.mark.parametrize(
    "prefix",
    [
        "[rank3]: ",
        "[default0]:[rank0]: ",
        " 7: ",
        "node-04: [rank1]: ",
        "[1,0]<stderr>:",
        "\x1b[36m(Trainer pid=77, ip=10.0.0.2)\x1b[0m ",
        "web_1  | ",
        "2031-02-03T04:05:{}.1234567Z ",
        "2031-02-03T04:05:{}Z stderr F ",
        "#9 3.{} ",
        "81.5s {} ",
        "Feb 03 04:05:{} box fit[31]: ",
        "E0203 04:05:{}.000100 991 torch/x.py:3] [0/0] ",
        "2031-02-03 04:05:{},120 - fit - ERROR - ",
        "ERROR 02-03 04:05:{} [engine.py:389] ",
        "test\tRun tests\t2031-02-03T04:05:{}Z ",
        "> ",
        "> > ",
        "    ",
    ],
)
def test_prefix(prefix):
    assert read(prefixed(prefix)) == read(TRACEBACK)


CHANGES = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "doubled carriage returns": lambda text: text.replace("\n", "\r\r\n"),
    "progress bar": lambda text: f"\r 10%|█| 1/9 [00:01<00:09, 1it/s]{text} 10%|█| 1/9",
    "colour": lambda text: text.replace('"', '\x1b[35m"\x1b[0m'),
    "fenced": lambda text: f"```{text.strip()}```",
    "backticks": lambda text: f"`{text.strip()}`",
    "curly quotes": lambda text: re.sub(r'"(.*)"', r"“\1”", text),
    "entities": html.escape,
    "no-break spaces": lambda text: text.replace("  ", "\u00a0\u00a0"),
    "indentation lost": lambda text: re.sub(r"(?m)^ +", "", text),
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "one line": lambda text: " ".join(text.split()),
    "head cut off": lambda text: text[50:],
    "JSON record": lambda text: json.dumps({"level": "error", "error": {"stack": text}}),
    "JSON per line": lambda text: "\n".join(json.dumps({"log": t}) for t in text.splitlines(True)),
    "escaped string": lambda text: f"level=error msg={json.dumps(text)}",
    "repr": lambda text: f"failed: {text!r}",
    "other output inside": lambda text: text.replace("    y =", "Epoch: 3\n    y ="),
    "other output after": lambda text: f"{text}done\nstep 4 loss 0.25\n",
    "C++ frames": lambda text: f"{text}Exception raised from f at a.cpp:1\nframe #0: c10::Error\n",
    "many copies": lambda text: text * 40,
    "copies far apart": lambda text: (text + "step\n" * 500) * 3,
}


@pytest.mark.parametrize("change", CHANGES)
def test_change(change):
    [crash] = read(CHANGES[change](TRACEBACK))
    assert (crash.exception, crash.message, place_of(crash)) == ("RuntimeError", MESSAGE, PLACE)


@pytest.mark.parametrize("prefix", ["", "[rank0]: "])
@pytest.mark.parametrize("trims", [False, True])
def test_hard_wrapping_at_any_width(prefix, trims):
    for width in range(44, 90):
        lines = prefixed(prefix).splitlines()
        rows = [line[at : at + width] for line in lines for at in range(0, len(line), width)]
        [crash] = read("\n".join(row.rstrip() if trims else row for row in rows))
        assert (width, crash.message, place_of(crash)) == (width, MESSAGE, PLACE)


def test_ranks_with_different_errors_are_read_apart():
    other = TRACEBACK.replace("line 12", "line 14").replace(MESSAGE, "another problem")
    pairs = zip(
        *(t.splitlines(True) for t in (prefixed("0: "), prefixed("1: ", other))), strict=True
    )
    crashes = read("".join(first + second for first, second in pairs))
    assert crashes == read(TRACEBACK) + read(other)


@pytest.mark.parametrize("lag", range(6))
def test_ranks_without_prefixes(lag):
    lines = list(enumerate(TRACEBACK.splitlines(True)))
    both = sorted(lines + [(row + lag, line) for row, line in lines], key=lambda pair: pair[0])
    [crash] = read("".join(line for _, line in both))
    assert (crash.message, place_of(crash)) == (MESSAGE, PLACE)


def test_ranks_that_mix_within_a_quoted_line():
    doubled = "".join(line * 2 for line in TRACEBACK.splitlines(True))
    [crash] = read(doubled.replace("skip\n    y =", "skipy ="))
    assert place_of(crash) == PLACE


@pytest.mark.parametrize(
    "last",
    [
        "RuntimeErrorRuntimeError: : {0}{0}\n\n",
        "RuntimeError: {0}RuntimeError: {0}\n\n",
        "RuntimeError: {0}    fit(net)\n\nRuntimeError: {0}\n",
        "RuntimeError: ^{0}^^^\n\nRuntimeError: {0}\n",
        "RuntimeError: {0}step 4\n\nRuntimeError: {0}\n",
    ],
)
def test_ranks_that_mix_within_the_last_line(last):
    *frames, _ = TRACEBACK.splitlines(True)
    [crash] = read("".join(line * 2 for line in frames) + last.format(MESSAGE))
    assert (crash.exception, crash.message, place_of(crash)) == ("RuntimeError", MESSAGE, PLACE)


@pytest.mark.parametrize(
    ("encoding", "folder"),
    [
        ("utf-8", "实验"),
        ("utf-8-sig", "实验"),
        ("utf-16", "实验"),
        ("utf-16-le", "实验"),
        ("utf-16-be", "实验"),
        ("utf-32", "实验"),
        ("gbk", "深度学习"),
        ("cp1252", "Léa"),
    ],
)
def test_encoding(encoding, folder):
    text = TRACEBACK.replace("job", folder)
    assert read_crashes(io.BytesIO(text.encode(encoding))) == read(text)


def test_bad_bytes_around_a_traceback():
    data = b"\x80\xff\x00\xc3\n" + TRACEBACK.encode() + b"\xe2\x82"
    assert read_crashes(io.BytesIO(data)) == read(TRACEBACK)
