"""What a file's imports call the things of other packages."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator

from torchpit.source.def_use import is_variable
from torchpit.source.files import Site


def imported_names(at: Site) -> Iterator[tuple[str, str]]:
    """Each name that a top-level import above the site binds, with its dotted name in full."""
    for node in at.file.tree.body:
        if node.lineno >= at.line:
            break
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (package, package)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((a.asname or a.name, f"{node.module}.{a.name}") for a in node.names)


def function_called(call: Site) -> str | None:
    """Such as `numpy.mean` or `builtins.print`; None for a method or a function of the file's."""
    if not isinstance(call.node, ast.Call):
        return None
    root = call.node.func
    path: list[str] = []
    while isinstance(root, ast.Attribute):
        path.insert(0, root.attr)
        root = root.value
    if not isinstance(root, ast.Name) or is_variable(Site(call.file, root)):
        return None
    builtin = f"builtins.{root.id}" if hasattr(builtins, root.id) else None
    package = dict(imported_names(call)).get(root.id, builtin)
    return package and ".".join([package, *path])
