"""Keeps text from files and logs from becoming a link, an image or HTML in the client."""

from __future__ import annotations

import re

_CODE_SPAN = re.compile(r"(`[^`]+`)")
_SPECIAL = re.compile(r"[\\*_\[\]<>&~|$]")
# Renderers link these by themselves, some of them in spite of backslashes.
_ADDRESS = re.compile(r"://|www\.|@", re.IGNORECASE)


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def as_markdown(text: str) -> str:
    """A message as Markdown in which only its `code` is marked up. It must not start a line."""
    pieces = _CODE_SPAN.split(one_line(text))
    pieces[::2] = (" ".join(map(_word, prose.split(" "))) for prose in pieces[::2])
    return "".join(pieces)


def as_notification(text: str) -> str:
    """VS Code makes a link, even to a command, of `[label](target)` in a plain message."""
    return one_line(text).replace("](", "] (")


def _word(word: str) -> str:
    word = word.replace("`", "'")  # left alone, it could pair with a backtick of ours
    return f"`{word}`" if _ADDRESS.search(word) else _SPECIAL.sub(r"\\\g<0>", word)
