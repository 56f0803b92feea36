"""What the terminals, shells and C++ libraries of Windows and macOS print."""

import pytest

from tests.crashes.samples import LOGS, TRACEBACK, as_conpty_scrolls, read
from tests.support.terminal import Terminal, needs
from torchpit.evidence.crashes.reader import CrashReader


@pytest.mark.parametrize(
    "text",
    [
        TRACEBACK,
        TRACEBACK.replace("job", "实验" * 12),
        TRACEBACK.replace('"', '\x1b[35m"\x1b[0m'),
        (LOGS / "python-3.14.log").read_text("utf-8"),
    ],
    ids=["plain", "wide", "colour", "3.14"],
)
def test_conpty_wrapping_at_any_width(text):
    clean = read(text)
    assert [w for w in range(30, 130) if read(as_conpty_scrolls(text, w)) != clean] == []


def test_conpty_wrapping_in_pieces_of_one_character():
    reader = CrashReader()
    crashes = [crash for one in as_conpty_scrolls(TRACEBACK, 52) for crash in reader.feed(one)]
    assert crashes + reader.finish() == read(TRACEBACK)


def test_another_move_of_the_cursor_joins_nothing():
    [crash] = read("RuntimeError: no luck\r\n\x1b[24;80H12:00\r\n")
    assert crash.message == "no luck"


@needs("zsh")
def test_the_reports_of_real_zsh(tmp_path):
    words = {"SEGV": "segmentation fault", "KILL": "killed", "ILL": "illegal hardware instruction"}
    with Terminal(["zsh", "-f", "-i"], tmp_path, PS1="[ready]") as zsh:
        zsh.read_until("[ready]")
        for set_up in ("ulimit -c 0", "setopt long_list_jobs"):  # as oh-my-zsh has it
            for form in ("{}", "echo | {}", "{} | cat", "{} & wait"):
                for name, expected in words.items():
                    command = form.format(f"sh -c 'printf 50%%; kill -{name} $$'")
                    zsh.type(f"{set_up}; {command}\n")
                    printed = zsh.read_until("[ready]")
                    messages = [c.message.removesuffix(" (core dumped)") for c in read(printed)]
                    assert messages == [expected], printed


@pytest.mark.parametrize(
    "start",
    [
        "libc++abi: terminating with uncaught",
        "libc++abi: terminating due to uncaught",
        "Epoch 1:  3%| libc++abi.dylib: terminating with uncaught",
    ],
)
@pytest.mark.parametrize(
    ("rest", "exception", "message"),
    [
        ("c10::Error: no luck\nException raised from f at a.cpp:1", "c10::Error", "no luck"),
        ("std::__1::system_error: lock failed: 22", "std::__1::system_error", "lock failed: 22"),
        ("NSException", "NSException", ""),
    ],
)
def test_an_uncaught_exception_of_libcxx(start, rest, exception, message):
    [crash] = read(f"{start} exception of type {rest}\nzsh: abort      python train.py\n")
    assert (crash.exception, crash.message) == (exception, message)


@pytest.mark.parametrize(
    "text", ["[3] killed  12 mutants", "a segmentation fault  is bad", "killed"]
)
def test_words_that_are_no_report(text):
    assert read(text) == []
