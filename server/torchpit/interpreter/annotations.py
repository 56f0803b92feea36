"""Gives an unknown value the role that its annotation declares."""

from __future__ import annotations

import ast

from torchpit.domain.heap import Value
from torchpit.domain.values import Unknown
from torchpit.interpreter.frames import Frame
from torchpit.library.roles import take_declared_role


def apply_annotation(frame: Frame, value: Value, annotation: ast.expr | None) -> Value:
    value = frame.world.resolve(value)
    if isinstance(value, Unknown) and isinstance(
        annotation, ast.Name | ast.Attribute | ast.Subscript
    ):
        take_declared_role(frame.call_at(annotation), value, frame.evaluate(annotation))
    return frame.world.resolve(value)
