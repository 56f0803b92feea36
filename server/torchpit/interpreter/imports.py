"""Finds and runs the workspace's modules. Every other name goes to the library's tables."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from torchpit.engine.world import PathEnds
from torchpit.facts.conditions import ALWAYS
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import ModuleScope
from torchpit.facts.values import TRUE, Const, External, Unknown
from torchpit.interpreter.budget import MAIN_STEPS
from torchpit.interpreter.frames import Frame
from torchpit.interpreter.names import bind, read_global
from torchpit.models.kit.registry import lookup
from torchpit.source.files import SourceFile
from torchpit.source.modules import ModuleFinder, relative_stem
from torchpit.source.snapshot import Snapshot

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter


def new_module(name: str, path: Path) -> ModuleScope:
    module = ModuleScope(name, path.parent if path.name == "__init__.py" else None)
    module.slots.update(__name__=Const(name), __file__=Const(str(path)))
    return module


class Importer:
    def __init__(self, machine: Interpreter, snapshot: Snapshot, entry: SourceFile) -> None:
        self._machine, self._snapshot = machine, snapshot
        self._modules: dict[Path, ModuleScope] = {}
        self._resolving: set[ast.alias] = set()
        self.files: list[SourceFile] = [entry]
        self.finder = ModuleFinder(snapshot, entry.path)
        self.steps = 0  # that running the modules has taken

    def run_import(self, frame: Frame, node: ast.Import) -> None:
        for alias in node.names:
            self._machine.uses.add_import(frame, node, alias.name)
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            self._bind(frame, alias, alias.asname or name, partial(self._absolute, name))

    def run_import_from(self, frame: Frame, node: ast.ImportFrom) -> None:
        def source() -> Value:
            if not node.level:
                return self._absolute(node.module or "")
            folder = relative_stem(frame.file.path, node.level)
            return self._descend(self._load(folder, folder.name, runs=not node.module), node.module)

        def member(name: str) -> Callable[[], Value]:
            return lambda: self._member_of(source(), name)

        for alias in node.names:
            if not node.level:
                dotted, local = f"{node.module}.{alias.name}", alias.asname or alias.name
                self._machine.uses.add_import(frame, node, dotted, local)
            if alias.name == "*":
                frame.module.star_imports.append(frame.world.closures.deferred(source))
            else:
                self._bind(frame, alias, alias.asname or alias.name, member(alias.name))

    def _bind(self, frame: Frame, alias: ast.alias, name: str, load: Callable[[], Value]) -> None:
        """Imports of imports wait until they are used, or one file would run a whole package."""
        loaded: list[Value] = []

        def once() -> Value:
            if not loaded and alias not in self._resolving:
                self._resolving.add(alias)
                try:
                    loaded.append(load())
                finally:
                    self._resolving.discard(alias)
            return loaded[0] if loaded else ABSENT

        is_direct = frame.file is self._machine.entry_file
        bind(frame, name, once() if is_direct else frame.world.closures.deferred(once))

    def _absolute(self, dotted: str) -> Value:
        stem = self.finder.top_stem(dotted)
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

    def run_file(self, path: Path) -> None:
        """For a module that was imported out of sight."""
        stem = path.parent if path.name == "__init__.py" else path.with_suffix("")
        if path != self._machine.entry_file.path:
            self._load(stem, stem.name, runs=True)

    def _load(self, stem: Path, name: str, *, runs: bool) -> ModuleScope | None:
        """The module at a path with no suffix. A package on the way to another need not run."""
        if stem in self._modules:
            return self._modules[stem]
        path = self.finder.file_of(stem)
        if path is None or not runs:
            return ModuleScope(name, stem) if self.finder.is_folder(stem) else None
        file = self._snapshot.read(path)
        with self._machine.world.heap.permanently():
            module = self._modules[stem] = new_module(name, path)
            self.files.append(file)
            self._run(file, module)
        return module

    def _run(self, file: SourceFile, module: ModuleScope) -> None:
        """The module runs as it would have at start-up, wherever its first use is."""
        machine, world = self._machine, self._machine.world
        saved = world.guard, world.passes, world.is_handled, world.is_hypothetical, machine.running
        world.guard, world.passes, world.is_handled, world.is_hypothetical = (
            ALWAYS,
            (),
            False,
            False,
        )
        machine.running = []
        grad = world.modes.slots["grad"]
        is_late = grad != TRUE
        world.heap.write(world.modes, "grad", TRUE)
        # Half a module would stay for good, so its steps are not those of the code that needs it.
        budget, shortcuts = machine.budget, machine.shortcuts
        left, others, limits = (
            budget.left,
            budget.spent - self.steps,
            shortcuts.limits_cross_file_calls,
        )
        budget.allow(MAIN_STEPS)
        shortcuts.limits_cross_file_calls = False
        try:
            Frame(machine, file, module).execute(file.tree.body)
        except PathEnds:
            pass
        finally:
            budget.allow(left)
            self.steps, shortcuts.limits_cross_file_calls = budget.spent - others, limits
            if is_late:
                world.heap.write(world.modes, "grad", grad)
            world.guard, world.passes, world.is_handled, world.is_hypothetical, machine.running = (
                saved
            )
