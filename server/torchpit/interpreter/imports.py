"""Finds and runs the workspace's modules. Every other name goes to the library's tables."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import PathEnds
from torchpit.facts.events.ops import LibraryImported
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Deferred, ModuleScope
from torchpit.facts.values import Const, External, Unknown
from torchpit.interpreter.budget import MAIN_STEPS
from torchpit.interpreter.coverage import Coverage
from torchpit.interpreter.frames import Frame
from torchpit.interpreter.name_uses import Uses
from torchpit.interpreter.names import bind, read_global
from torchpit.interpreter.snapshots.loading import load
from torchpit.models.kit.conversions import as_text
from torchpit.models.kit.registry import lookup
from torchpit.source.files import Site, SourceFile
from torchpit.source.modules import ModuleFinder, relative_stem
from torchpit.source.reach import note_search
from torchpit.source.snapshot import Snapshot

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter

A = TypeVar("A")
T = TypeVar("T")


def new_module(name: str, path: Path) -> ModuleScope:
    module = ModuleScope(name, path.parent if path.name == "__init__.py" else None)
    package = name if module.folder else name.rpartition(".")[0]
    module.slots.update(__name__=Const(name), __file__=Const(str(path)), __package__=Const(package))
    return module


def _stem_of(path: Path) -> Path:
    return path.parent if path.name == "__init__.py" else path.with_suffix("")


@lru_cache(maxsize=8192)  # each entry of a package has most of its imports
def _along(start: Path, level: int, dotted: str) -> tuple[tuple[Path, str], ...]:
    """The stems and names on the way. `start` is the importer, or with no dots the top stem."""
    stem = relative_stem(start, level or 1)
    names, found = [stem.name] if level else [], []
    for part in filter(None, dotted.split(".")):
        stem, names = stem / part, [*names, part]
        found.append((stem, ".".join(names)))
    return tuple(found)


class _Import(NamedTuple):
    """It names modules that Python would have run. With no `dotted`, all beside `file`."""

    file: Path
    level: int
    dotted: str | None


class Importer:
    def __init__(self, machine: Interpreter, snapshot: Snapshot, entry: SourceFile) -> None:
        self._machine, self.snapshot = machine, snapshot
        self._entry_stem = _stem_of(entry.path)
        self.modules: dict[Path, ModuleScope] = {}  # by their stems
        self.imports: list[_Import] = []
        self._sought: set[str] = set()  # in vain
        # Above 0 in a module's body or a decorator, which asks only whether a name is still free.
        self.registering = 0
        self.files: list[SourceFile] = [entry]
        self.consulted: dict[Path, SourceFile] = {}  # searched for a name, and perhaps not run
        self.finder = ModuleFinder(snapshot, entry.path)
        self.steps = 0  # that running the modules has taken

    def run_import(self, frame: Frame, node: ast.Import) -> None:
        for index, alias in enumerate(node.names):
            self._machine.uses.add_import(frame, node, alias.name)
            self.imports.append(_Import(frame.file.path, 0, alias.name))
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            self._note_library(frame, node, alias.name, alias.asname or name, name)
            self._bind(frame, node, index, alias.asname or name)

    def run_import_from(self, frame: Frame, node: ast.ImportFrom) -> None:
        for index, alias in enumerate(node.names):
            path = f"{node.module or ''}.{alias.name}".strip(".*")
            self.imports.append(_Import(frame.file.path, node.level, path))
            if not node.level:
                dotted, local = f"{node.module}.{alias.name}", alias.asname or alias.name
                self._machine.uses.add_import(frame, node, dotted, local)
                self._note_library(frame, node, path, local, path)
            if alias.name == "*":
                frame.module.star_imports.append(Deferred(Site(frame.file, node), index))
            else:
                self._bind(frame, node, index, alias.asname or alias.name)

    def _bind(self, frame: Frame, node: ast.stmt, index: int, name: str) -> None:
        """Imports of imports wait until they are used, or one file would run a whole package."""
        deferred = Deferred(tuple.__new__(Site, (frame.file, node)), index)
        is_direct = frame.file is self._machine.entry_file
        bind(frame, name, self.follow(deferred) if is_direct else deferred)

    def follow(self, deferred: Deferred) -> Value:
        if deferred.value is None and not deferred.is_resolving:
            deferred.is_resolving = True
            try:
                deferred.value = self._imported_by(deferred.site, deferred.index)
            finally:
                deferred.is_resolving = False
        return deferred.value or ABSENT

    def _imported_by(self, statement: Site, index: int) -> Value:
        node = statement.node
        assert isinstance(node, (ast.Import, ast.ImportFrom))
        alias = node.names[index]
        if isinstance(node, ast.Import):
            return self._absolute(alias.name if alias.asname else alias.name.partition(".")[0])
        if node.level:
            folder = relative_stem(statement.file.path, node.level)
            package = self._load(folder, folder.name, runs=not node.module)
            source = self._descend(package, node.module)
        else:
            source = self._absolute(node.module or "")
        return source if alias.name == "*" else self._member_of(source, alias.name)

    def _note_library(
        self, frame: Frame, node: ast.stmt, name: str, local: str, bound: str
    ) -> None:
        # A file that mentions torch has a check of its own.
        is_checked_here = frame.file is self._machine.entry_file or "torch" not in frame.file.text
        if is_checked_here and self._machine.uses.is_first(node, name, LibraryImported):
            if self._search(ModuleFinder.is_installed, name):
                frame.world.emit(LibraryImported(frame.call_at(node).record, name, local, bound))

    def import_module(self, call: LiveCall, dotted: str, package: str | None) -> Value:
        inner = dotted.lstrip(".")
        level, own = len(dotted) - len(inner), self._package_of(call.site.file)
        if own and not level and dotted.startswith(f"{own}."):
            inner, level, package = dotted.removeprefix(f"{own}."), 1, own
        if not level or (package and package != own):
            above = (package or "").split(".")[: -level + 1 or None] if level else []
            return self._absolute(".".join(filter(None, (*above, inner))))
        folder = relative_stem(call.site.file.path, level)
        return self._descend(self._load(folder, folder.name, runs=not inner), inner)

    def _package_of(self, file: SourceFile) -> str | None:
        module = self._module_at(_stem_of(file.path))
        return as_text(module.slots["__package__"]) if module else None

    def search_too(self, file: SourceFile, ending: str, *, is_first: bool) -> None:
        self._machine.world.rule_out_snapshot()
        self.finder.search_too(file.path, ending, is_first=is_first)

    def may_import_neighbours(self, file: SourceFile) -> None:
        if file.path.name == "__init__.py":
            self.imports.append(_Import(file.path, 1, None))

    def run_modules_naming(self, name: str, until: Callable[[], bool]) -> None:
        """Of the imports that still wait, runs those that may register something as `name`."""
        if name in self._sought or self.registering:
            return
        for stem, dotted, path in self._waiting():
            file = self.consulted[path] = self.snapshot.read(path)
            note_search(path, None, [name])
            if path.name == "__init__.py" or file.has_word(name):
                self._load(stem, dotted, runs=True)
            if until():
                return
        self._sought.add(name)

    def _waiting(self) -> Iterator[tuple[Path, str, Path]]:
        """The stem, the name and the file of each module that is imported but has not run."""
        seen = set()
        for one in self.imports:  # which grows, as each package names its modules
            for stem, dotted in self._named_by(one):
                if stem not in seen:
                    seen.add(stem)
                    if stem not in self.modules and (path := self.finder.file_of(stem)):
                        yield stem, dotted, path

    def _named_by(self, one: _Import) -> Iterator[tuple[Path, str]]:
        if one.dotted is None:
            folder = one.file.parent
            yield from ((s, f"{folder.name}.{s.name}") for s in self.finder.modules_in(folder))
        elif start := one.file if one.level else self.finder.top_stem(one.dotted):
            along = _along(start, one.level, one.dotted)
            yield from ((stem, name) for stem, name in along if stem != self._entry_stem)

    def _absolute(self, dotted: str) -> Value:
        stem = self._search(ModuleFinder.top_stem, dotted)
        if stem is None:
            return External(dotted)
        first, _, rest = dotted.partition(".")
        return self._descend(self._load(stem, first, runs=not rest), rest)

    def _descend(self, module: ModuleScope | None, dotted: str | None) -> Value:
        parts = dotted.split(".") if dotted else []
        for index, part in enumerate(parts):
            if module is None or module.folder is None:
                return Unknown("a module that was not found")
            name = f"{module.name}.{part}"
            module = self._load(module.folder / part, name, runs=index == len(parts) - 1)
        return module or Unknown("a module that was not found")

    def _member_of(self, source: Value, name: str) -> Value:
        if isinstance(source, External):
            return lookup(f"{source.name}.{name}")
        return (
            self.member(source, name) if isinstance(source, ModuleScope) else Unknown("an import")
        )

    def member(self, module: ModuleScope, name: str) -> Value:
        found = read_global(self._machine.world, module, name)
        if found is ABSENT and module.folder is not None:
            found = self._load(module.folder / name, f"{module.name}.{name}", runs=True) or ABSENT
        return Unknown(f"`{name}` was not found in its module") if found is ABSENT else found

    def top_module(self, name: str) -> Value:
        return self._absolute(name) if name.isidentifier() else Unknown("a module")

    def run_file(self, path: Path) -> ModuleScope | None:
        """For a module that was imported out of sight."""
        stem = _stem_of(path)
        is_entry = path == self._machine.entry_file.path
        return None if is_entry else self._load(stem, stem.name, runs=True)

    def _load(self, stem: Path, name: str, *, runs: bool) -> ModuleScope | None:
        """The module at a path with no suffix. A package on the way to another need not run."""
        if (module := self._module_at(stem)) is not None:
            return module
        path = self._search(ModuleFinder.file_of, stem)
        if path is None or not runs:
            return ModuleScope(name, stem) if self._search(ModuleFinder.is_folder, stem) else None
        file, world = self.snapshot.read(path), self._machine.world
        with world.heap.permanently(), world.picks.assuming(()), self._apart():
            load(self._machine, file, name, partial(self._run, file, stem, name))
        return self.modules[stem]

    def _module_at(self, stem: Path) -> ModuleScope | None:
        module = self.modules.get(stem)
        if journal := self._machine.world.import_journal:
            journal.modules.setdefault(stem, module is not None)
        return module

    def _search(self, method: Callable[[ModuleFinder, A], T], given: A) -> T:
        found = method(self.finder, given)
        if journal := self._machine.world.import_journal:
            journal.searches[method, given] = found
        return found

    def _run(self, file: SourceFile, stem: Path, name: str) -> None:
        self._module_at(stem)  # for its own journal, which a circular import would mislead
        module = self.modules[stem] = new_module(name, file.path)
        self.files.append(file)
        with suppress(PathEnds):
            Frame(self._machine, file, module).execute(file.tree.body)

    @contextmanager
    def _apart(self) -> Iterator[None]:
        """A module runs as it would have at start-up, wherever its first use is."""
        machine, budget, shortcuts = self._machine, self._machine.budget, self._machine.shortcuts
        running, sizes, uses = machine.running, machine.size_bindings, machine.uses
        coverage, limits = machine.coverage, shortcuts.limits_cross_file_calls
        machine.running, machine.size_bindings, machine.uses = [], {}, Uses(uses)
        machine.coverage, shortcuts.limits_cross_file_calls = Coverage(coverage), False
        # Half a module would stay for good, so its steps are not those of the code that needs it.
        left, others = budget.left, budget.spent - self.steps
        budget.allow(MAIN_STEPS)
        self.registering += 1
        try:
            with machine.world.as_at_start_up():
                yield
        finally:
            self.registering -= 1
            budget.allow(left)
            self.steps = budget.spent - others
            uses.take_in(machine.uses.own_imports, machine.uses.last_name)
            coverage.take_in(machine.coverage)
            machine.running, machine.size_bindings, machine.uses = running, sizes, uses
            machine.coverage, shortcuts.limits_cross_file_calls = coverage, limits
