"""Output shared by the tests of the reader."""

import io
import re
import unicodedata
from pathlib import Path

from torchpit.evidence.crashes.reader import read_crashes

LOGS = Path(__file__).with_name("logs")

MESSAGE = (
    "The size of tensor a (3) must match the size of tensor b (4) at non-singleton dimension 1,"
    " and this sentence goes on for long enough to be wrapped twice by a narrow terminal"
)
TRACEBACK = f"""\
Traceback (most recent call last):
  File "/srv/job/fit.py", line 30, in <module>
    fit(net)
  File "/srv/job/nets/blocks.py", line 12, in forward
    y = self.norm(x) + skip
        ^^^^^^^^^^^^
  File "/srv/env/lib/python3.12/site-packages/torch/nn/modules/normalization.py", line 9, in forward
    return F.layer_norm(input)
RuntimeError: {MESSAGE}
"""
PLACE = ("/srv/job/nets/blocks.py", 12, "forward", "y = self.norm(x) + skip")


def read(text):
    return read_crashes(io.BytesIO(text.encode()))


def place_of(crash):
    frame = crash.user_frame
    return frame.path, frame.line, frame.function, frame.code


def prefixed(prefix, text=TRACEBACK):
    """`{}` in the prefix stands for a number that differs from line to line."""
    lines = text.splitlines(keepends=True)
    return "".join(prefix.replace("{}", str(10 + row)) + line for row, line in enumerate(lines))


def as_conpty_scrolls(text, width):
    """What Windows sends to a terminal whose cursor is at the bottom row."""
    sent, used, last = [], 0, ""
    for part in re.findall(r"\x1b\[[\d;]*m|.|\n", text):
        cells = 0 if part[0] in "\x1b\n" else 1 + (unicodedata.east_asian_width(part) == "W")
        if used + cells > width:
            back = used - (unicodedata.east_asian_width(last) == "W")
            sent.append(f"\r\n\x1b[23;{back}H{last}")
            used = 0
        sent.append("\r\n" if part == "\n" else part)
        used, last = 0 if part == "\n" else used + cells, part if cells else last
    return "".join(sent)
