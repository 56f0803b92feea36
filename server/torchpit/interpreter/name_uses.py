"""Records which of PyTorch's names a program uses."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.events.ops import Form, NameUsed
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Function, Instance, Native
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import External
from torchpit.interpreter.frames import Frame
from torchpit.models.kit.classes import class_of
from torchpit.models.kit.registry import lookup
from torchpit.models.torch.nn.tree import is_module
from torchpit.source.files import SourceFile

_PACKAGES = ("torch.", "torchvision.", "functorch.")


class Uses:
    """A module's body has one of its own, which the one around it takes in afterwards."""

    def __init__(self, outer: Uses | None = None) -> None:
        self._seen: set[Hashable] = set()
        # By the name of the variable.
        self.imported: dict[str, dict[SourceFile, str]] = outer.imported if outer else {}
        self.own_imports: list[tuple[str, SourceFile, str]] = []
        self.last_name: dict[Value, str] = {}  # the tables give one value to several names

    def take_in(self, imports: list[tuple[str, SourceFile, str]], names: dict[Value, str]) -> None:
        for local, file, name in imports:
            self.imported.setdefault(local, {})[file] = name
        self.own_imports += imports
        self.last_name |= names

    def is_first(self, *use: Hashable) -> bool:
        is_first = use not in self._seen
        self._seen.add(use)
        return is_first

    def add_import(self, frame: Frame, node: ast.stmt, name: str, local: str | None = None) -> None:
        if name.startswith(_PACKAGES) and self.is_first(node, name):
            frame.world.emit(NameUsed(frame.call_at(node).record, name, "import", frame.site(node)))
            if local is not None:
                self.take_in([(local, frame.file, name)], {})

    def add_variable(
        self, frame: Frame, node: ast.expr, value: Value, call: LiveCall | None = None
    ) -> None:
        """`call` is the call of `value`, if it is called here."""
        imports = self.imported.get(node.id) if type(node) is ast.Name else None
        if not (imports or call) or (node, call is None) in self._seen:
            return
        name = imports.get(frame.file) if imports else None
        if name is not None and lookup(name) == value:
            self._add(frame, node, name, value, call, "call" if call else "read")
        elif call and (name := self._name_of(value)):
            self._add(frame, node, name, value, call, "alias")

    def add_attribute(
        self,
        frame: Frame,
        node: ast.Attribute,
        owner: Value,
        value: Value,
        call: LiveCall | None = None,
    ) -> None:
        if (call is None and type(owner) is Instance) or (node, call is None) in self._seen:
            return
        form: Form = "call" if call else "read"
        if isinstance(owner, External):
            self._add(frame, node, f"{owner.name}.{node.attr}", value, call, form)
        elif home := _home_of_member(frame.world.resolve(owner), node.attr, call is not None):
            self._add(frame, node, f"{home}.{node.attr}", ABSENT, call, form, is_member=True)
        elif call:
            self.add_variable(frame, node, value, call)

    def _name_of(self, value: Value) -> str | None:
        if isinstance(value, External):
            return value.name
        return self.last_name.get(value) if isinstance(value, (Native, Class)) else None

    def _add(
        self,
        frame: Frame,
        node: ast.expr,
        name: str,
        value: Value,
        call: LiveCall | None,
        form: Form,
        is_member: bool = False,
    ) -> None:
        self._seen.add((node, call is None))
        if name.startswith(_PACKAGES) and not frame.is_program:
            if isinstance(value, (Native, Class)):
                self.last_name[value] = name
            record = (call or frame.call_at(node)).record
            frame.world.emit(NameUsed(record, name, form, frame.site(node), is_member))


def _home_of_member(owner: Value, name: str, is_called: bool) -> str | None:
    if isinstance(owner, Tensor):
        # `operator * tensor` may give an operator of another library, with a `solve` of its own.
        is_foreign = name == "solve" and owner.facts.dtype is None
        return None if is_foreign or name in owner.slots else "torch.Tensor"
    if is_called and is_module(owner) and name not in getattr(owner, "slots", ()):
        cls = class_of(owner)
        return None if cls is None or isinstance(cls.find(name), Function) else "torch.nn.Module"
    return None
