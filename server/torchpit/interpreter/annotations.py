"""Gives an unknown value the role that its annotation declares."""

from __future__ import annotations

import ast

from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Unknown
from torchpit.interpreter.frames import Frame
from torchpit.models.kit.roles import take_declared_role


def check_declared_shape(frame: Frame, value: Value, annotation: ast.expr | None) -> None:
    """Heeds only an annotation that has a `<declare>` method, such as jaxtyping's."""
    value = frame.world.resolve(value)
    if isinstance(value, (Tensor, Unknown)) and isinstance(annotation, (ast.Name, ast.Subscript)):
        declared = frame.evaluate(annotation)
        if isinstance(declared, Instance) and declared.cls.find("<declare>") is not ABSENT:
            frame.call_at(annotation).run_method(declared, "<declare>", value)


def apply_annotation(frame: Frame, value: Value, annotation: ast.expr | None) -> Value:
    value = frame.world.resolve(value)
    if isinstance(value, Tensor):
        check_declared_shape(frame, value, annotation)
    elif isinstance(value, Unknown) and isinstance(
        annotation, (ast.Name, ast.Attribute, ast.Subscript)
    ):
        take_declared_role(frame.call_at(annotation), value, frame.evaluate(annotation))
    return frame.world.resolve(value)
