"""Lays the command line's options over the settings files."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchpit.cli.console import BadInput, Console, shown_path
from torchpit.project.patterns import PathPattern
from torchpit.project.settings import Settings, SettingsError
from torchpit.project.settings_file import SettingsFiles


def settings_files(
    arguments: Namespace, exclude: Iterable[str] = (), named: Iterable[Path] = ()
) -> SettingsFiles:
    """`named` are the paths to check even if they are excluded."""
    try:
        options = Settings(
            select=tuple(arguments.select),
            extend_select=tuple(arguments.extend_select),
            ignore=tuple(arguments.ignore),
            exclude=tuple(PathPattern(Path.cwd(), glob) for glob in exclude),
            named=frozenset(named),
        )
    except SettingsError as error:
        raise BadInput(str(error)) from error
    return SettingsFiles(partial(_overlaid, options))


def settings_at(folder: Path) -> Settings:
    """For a command that has no options to lay over them."""
    files = SettingsFiles()
    settings = files.at(folder)
    require_no_mistake(files)
    return settings


def require_no_mistake(files: SettingsFiles) -> None:
    if files.mistakes:
        raise BadInput(files.mistakes[0])


def mention_used(files: SettingsFiles, err: Console) -> None:
    for file in files.used():
        err.tell("note", f"using the settings in {shown_path(file)}")


def _overlaid(options: Settings, stored: Settings) -> Settings:
    """`--select` takes the place of the file's choice of rules, and the others add to it."""
    if options.select:
        stored = replace(stored, select=options.select, extend_select=(), ignore=())
    still_ignored = (name for name in stored.ignore if name not in options.extend_select)
    return replace(
        stored,
        extend_select=(*stored.extend_select, *options.extend_select),
        ignore=(*still_ignored, *options.ignore),
        exclude=(*stored.exclude, *options.exclude),
        named=options.named,
    )
