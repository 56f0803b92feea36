"""All that a rule may import."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from torchpit.source.positions import Span


class Severity(Enum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"
    HINT = "hint"


class Note(NamedTuple):
    span: Span
    message: str
