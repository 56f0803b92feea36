"""What stands in for code that does not parse.

A hole is a call of `HOLE` on the names that the code mentioned, assigned to what it seemed to
assign.
"""

from __future__ import annotations

import keyword
import re

HOLE = "__torchpit_hole__"
_NAME = re.compile(r"(?<![.\w])[^\W\d]\w*")
_DOTTED_NAME = re.compile(r"(?<![.\w])[^\W\d][\w.]*")
_ASSIGNED = re.compile(
    r"^([\w .,\t]+)(?::[^=\n]*|\[[^=\n]*\] *)?[-+*/@|&%]{0,2}=(?!=)"
    r"|^[ \t]*(?:for|import|from[ \w.]* import)\b((?:(?! in\b)[\w ,()])*)|\bas +(\w+)",
    re.MULTILINE,
)


def _names(text: str) -> list[str]:
    return [name for name in dict.fromkeys(_NAME.findall(text)) if _is_name(name)]


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word) and word != HOLE


def hole_for(text: str) -> str:
    return f"{HOLE}({', '.join(_names(text))})"


def _targets(text: str) -> list[str]:
    """The variables and attributes that the text seems to assign."""
    parts = (part for match in _ASSIGNED.findall(text) for part in match)
    names = dict.fromkeys(name for part in parts for name in _DOTTED_NAME.findall(part))
    return [name for name in names if all(map(_is_name, name.split(".")))]


def hole_statement(text: str) -> str:
    if re.match(r"\s*return\b", text):
        return f"return {hole_for(text)}"
    targets = ", ".join(_targets(text))
    return f"{targets} = {hole_for(text)}" if targets else hole_for(text)


def hole_header(text: str) -> str:
    """A header that keeps the body below a broken one."""
    word = re.match(r"\s*(?:async\s+)?(\w*)", text)
    first = word[1] if word else ""
    name, *others = _names(text) or ["_"]
    if first == "def":
        return f"def {name}({', '.join(others)}):"
    if first == "class":
        return f"class {name}({hole_for(' '.join(others))}):"
    targets = ", ".join(_targets(text) or ["_"])
    if first == "for":
        return f"for {targets} in {hole_for(text)}:"
    if first == "with":
        return f"with {hole_for(text)} as ({targets}):"
    if first in ("try", "else", "finally"):
        return f"{first}:"
    return f"{first if first in ('elif', 'except') else 'if'} {hole_for(text)}:"
