"""Logs in each documented encoding: whole, in pieces, very large, mixed and followed."""

import io
import random

import pytest

from torchpit.evidence.crashes.following import LogFollower
from torchpit.source.decoding import LineDecoder, decoded_blocks

CRASH = """Traceback (most recent call last):
  File "C:\\Users\\{}\\train.py", line 3, in <module>
    net(x)
RuntimeError: mat1 and mat2 shapes cannot be multiplied (2x3 and 4x5)
"""
WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
FOLDERS = {
    **dict.fromkeys(["utf-8", "utf-8-sig", *WIDE], "实验🚀"),
    "gbk": "深度学习",
    "cp1252": "José\\données",
}
encodings = pytest.mark.parametrize(("encoding", "folder"), FOLDERS.items())


def decoded(data):
    return "".join(decoded_blocks(io.BytesIO(data)))


@encodings
def test_pieces_may_end_anywhere(encoding, folder):
    text, chance = "starting\n" + CRASH.format(folder), random.Random(0)
    for longest in (1, 7, 90):
        stream, decoder = io.BytesIO(text.encode(encoding)), LineDecoder()
        pieces = iter(lambda: stream.read(chance.randint(1, longest)), b"")  # noqa: B023
        assert ("".join(map(decoder.decode, pieces)) + decoder.finish()).endswith(text)


@encodings
def test_the_only_telling_line_may_come_late(encoding, folder):
    text = "\x1b[32mstep\x1b[0m 1\n" * 60_000 + CRASH.format(folder)
    assert decoded(text.encode(encoding)) == text


@encodings
@pytest.mark.parametrize("steps", [1, 700_000], ids=["from its start", "from its middle"])
def test_a_log_is_followed_as_it_grows(encoding, folder, steps, tmp_path):
    data = ("step 1\n" * steps + CRASH.format(folder)).encode(encoding)
    follower, log, crashes = LogFollower(), tmp_path / "job.log", []
    for part in (data[:-200], data[-200:-101], data[-101:]):
        with log.open("ab") as stream:
            stream.write(part)
        crashes += follower.poll([(tmp_path, "*.log")])
    assert crashes[-1].message.endswith("(2x3 and 4x5)")
    assert folder in crashes[-1].user_frame.path


@pytest.mark.parametrize(
    "line",
    ["é", "±", "    α = β × γ", "\x1b[32mMüller\x1b[0m", "│ ❱ 3 │", "# coding: gbk 模型", "ab"],
)
def test_good_utf8_is_never_taken_for_something_else(line):
    for text in (f"{line}\n", f"{line}\n" * 500):
        assert decoded(text.encode()) == text


@pytest.mark.parametrize("shift", range(2))
def test_the_head_may_end_inside_a_surrogate_pair(shift):
    text = "x" * shift + "\n" + "🚀" * 2000
    assert decoded(text.encode("utf-16")) == text


def test_a_cut_or_foreign_line_spares_the_others():
    lines = [
        "█▌".encode()[1:],
        "训练开始".encode("gbk"),
        "Léa".encode("cp1252"),
        "│ ❱ 3 │".encode(),
    ]
    assert decoded(b"\n".join([*lines, b""])).splitlines()[1:] == ["训练开始", "Léa", "│ ❱ 3 │"]


def test_a_rare_gbk_character_spares_the_rest_of_its_line():
    assert decoded(CRASH.format("張喆").encode("gbk")).endswith(CRASH.partition("{}")[2])
