"""What the user chose."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from torchpit.analysis.catalogue import RuleEntry, all_rules, suggestion

_EVERY_RULE = "ALL"
_OFF_BY_DEFAULT = ("performance",)  # such advice is often noise


class SettingsError(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    select: tuple[str, ...] = ()  # rules, categories or ALL; none means the default set
    ignore: tuple[str, ...] = ()
    torch_version: tuple[int, int] | None = None  # None: that of the project's environment
    path_mappings: tuple[tuple[str, Path], ...] = ()  # a folder as printed, and where it is here
    log_files: tuple[tuple[Path, str], ...] = ()  # patterns, each with its folder

    def __post_init__(self) -> None:
        valid = {_EVERY_RULE, *(name for e in all_rules() for name in (e.name, e.category))}
        for name in (*self.select, *self.ignore):
            if name not in valid:
                hint = suggestion(name, valid)
                raise SettingsError(f"there is no rule or category `{name}`; {hint}")

    def enables(self, entry: RuleEntry) -> bool:
        """The most specific name decides, and `ignore` wins a tie."""
        for name in (entry.name, entry.category, _EVERY_RULE):
            if name in self.ignore or name in self.select:
                return name not in self.ignore
        return not self.select and entry.category not in _OFF_BY_DEFAULT
