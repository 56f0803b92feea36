"""Seeded properties of the reader as a stream."""

import io
import random
import tracemalloc

import pytest

from tests.crashes.samples import LOGS, TRACEBACK, as_conpty_scrolls, prefixed, read
from torchpit.evidence.crashes.reader import CrashReader, read_crashes

PIECES = [
    *(path.read_text(encoding="utf-8") for path in sorted(LOGS.iterdir())),
    TRACEBACK,
    TRACEBACK.replace("\n", "\r\n"),
    prefixed("[rank1]: "),
    as_conpty_scrolls(TRACEBACK, 47),
    "RuntimeError: Caught RuntimeError in replica 0 on device 0.\nOriginal ",
    "\nDuring handling of the above exception, another exception occurred:\n\n",
    "/a/b.py:3: UserWarning: careful\n  f()\n",
    "a.py:1: UserWarning: Traceback of forward call that caused the error:\n",
    "k.cu:1: block: [0,0,0], thread: [1,0,0] Assertion `x` failed.\n",
    "____ test ____\n>   f()\nE   KeyError: 1\n\nt.py:3: KeyError\n",
    "Exception has occurred: KeyError\n",
    "Fatal Python error: Aborted\nCurrent thread\n",
    "from user code:\n",
    "  ~~~ <--- HERE\n",
    '{"log": "KeyError: \\ud800 x\\n"}\n',
    "\r 10%|█| 1/9 [00:01<00:09, 1it/s, loss=nan]" * 40,
    "step\n" * 60,
    "\r\r\n\r",
    "\x1b]0;title",
]


def mixture(chance):
    """Whole pieces, torn pieces and shuffled lines."""
    text = ""
    for piece in chance.choices(PIECES, k=chance.randint(1, 8)):
        start, end = sorted(chance.choices(range(len(piece) + 1), k=2))
        lines = piece.splitlines(keepends=True)
        shuffled = "".join(chance.choices(lines, k=len(lines)))
        text += chance.choice([piece, piece, piece[start:], piece[:start] + piece[end:], shuffled])
    return text


@pytest.mark.parametrize("seed", range(5))
def test_any_chunking_gives_the_same_crashes(seed):
    chance = random.Random(seed)
    for _ in range(30):
        text = mixture(chance)
        reader, crashes, at = CrashReader(), [], 0
        while at < len(text):
            size = chance.choice([0, 1, 2, 7, 50, 900])
            crashes += reader.feed(text[at : at + size])
            at += size
            if chance.random() < 0.05:
                reader.pending()
        pending = reader.pending()
        assert reader.finish() == pending
        assert crashes + pending == read(text)
        assert len(set(crashes + pending)) == len(crashes + pending)


@pytest.mark.parametrize("seed", range(5))
def test_damaged_bytes_give_well_formed_crashes(seed):
    chance = random.Random(seed)
    for _ in range(30):
        data = bytearray(mixture(chance).encode(chance.choice(["utf-8", "utf-8", "utf-16"])))
        for _ in range(len(data) // 100):
            data[chance.randrange(len(data))] = chance.randrange(256)
        for crash in read_crashes(io.BytesIO(data)):
            assert b"\x1b" not in crash.message.encode()
            for frame in crash.call_chain:
                assert not frame.columns or frame.code[slice(*frame.columns)]


def test_crash_is_pending_until_ordinary_output_resumes():
    reader = CrashReader(cwd="/srv/job")
    assert reader.feed(TRACEBACK) == []
    [crash] = reader.pending()
    assert crash.cwd == "/srv/job"
    assert reader.feed("step\n" * 60) == [crash]
    assert reader.pending() == reader.finish() == []


def test_warning_at_every_step_is_reported_while_the_program_runs():
    [crash] = CrashReader().feed("/a/b.py:3: UserWarning: careful\n  f()\nstep\n" * 100)
    assert crash.message == "careful"


@pytest.mark.parametrize("unit", ["\r 10%|█| 1/9 [00:01<00:09, 1it/s]", "x"])
def test_memory_is_bounded(unit):
    reader, chunk = CrashReader(), unit * (100_000 // len(unit))
    tracemalloc.start()
    for _ in range(200):
        reader.feed(chunk)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2_000_000
    assert reader.feed("\n" + TRACEBACK) + reader.finish() == read(TRACEBACK)
