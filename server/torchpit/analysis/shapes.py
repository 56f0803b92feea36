"""What the analysis knows of the tensors and layers in one file."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import NamedTuple

from torchpit.analysis.callers import scripts_using
from torchpit.analysis.tracing import Tracer
from torchpit.assists.models import Model, class_summary, models_in, summary_held_by
from torchpit.assists.offering import assists_at
from torchpit.assists.scene import Scene
from torchpit.assists.summary import Layer
from torchpit.assists.writing import Assist
from torchpit.domain.tensors import Facts
from torchpit.source.files import Site
from torchpit.source.outline import name_span
from torchpit.source.positions import Position, Span
from torchpit.trace.observed import instances_in, is_assignment, observations_in, tensor_in
from torchpit.trace.summaries import known_shape, layer_summary, tensor_summary


class Assignment(NamedTuple):
    target: Site  # a name or an attribute
    facts: Facts


class Label(NamedTuple):
    """Text to show at the end of a statement."""

    position: Position
    text: str


class FileShapes:
    def __init__(self, tracer: Tracer, path: Path) -> None:
        """Raises `UnreadableSource` and `Cancelled`."""
        self.snapshot = tracer.snapshot
        self.file = tracer.snapshot.read(path)
        self._traces = [tracer.trace(self.file)]
        if self._traces[0].run.observations.by_site:
            self._traces += map(tracer.trace, scripts_using(tracer.snapshot, self.file))
        self._observed = observations_in(self._traces, path)
        self._scene = Scene(self.file, self._traces)

    def assignments(self) -> list[Assignment]:
        targets = sorted(filter(is_assignment, self._observed), key=lambda site: site.span)
        known = ((target, tensor_in(self._observed[target])) for target in targets)
        return [Assignment(target, facts) for target, facts in known if facts is not None]

    def models(self) -> list[Model]:
        return models_in(self._scene)

    def assists_at(self, position: Position) -> list[Assist]:
        return assists_at(self._scene, position)

    def labels(self, *, shapes_in_forward: bool = False) -> list[Label]:
        """One for each statement that assigns tensors. Optionally just shapes, in `forward`."""
        forwards = [
            Site(self.file, node)
            for node in ast.walk(self.file.tree)
            if isinstance(node, ast.FunctionDef) and node.name == "forward"
        ]
        by_end: dict[Position, list[tuple[str | None, str]]] = {}
        for target, facts in self.assignments():
            text = known_shape(facts) if shapes_in_forward else tensor_summary(facts)
            is_wanted = not shapes_in_forward or any(f.includes_line(target.line) for f in forwards)
            statement = self.file.statement_at(target.line)
            if text and is_wanted and statement is not None:
                is_sole = getattr(statement, "targets", [getattr(statement, "target", None)]) == [
                    target.node
                ]
                is_header = hasattr(statement, "body")
                end = (
                    self.file.span_of_line(target.line)
                    if is_header
                    else self.file.span_of(statement)
                )
                by_end.setdefault(end.end, []).append((None if is_sole else target.brief, text))
        return [
            Label(end, "; ".join(f"{name}: {text}" if name else text for name, text in parts))
            for end, parts in by_end.items()
        ]

    def summary_at(self, position: Position) -> tuple[Span, str] | None:
        """The description of the tensor or layer that the name under `position` holds."""
        for site, observations in self._observed.items():
            if site.includes_line(position.line) and (span := _name_span(site)).covers(position):
                facts = tensor_in(observations)
                if facts is None:
                    text = layer_summary(self._traces, site, instances_in(observations))
                else:
                    text = tensor_summary(facts)
                if text:
                    return span, text
        return None

    def model_at(self, position: Position) -> tuple[Span, Layer] | None:
        """The layers of the module, or of the class, that is named under `position`."""
        node = self.file.statement_at(position.line)
        if isinstance(node, ast.ClassDef):
            definition = Site(self.file, node)
            if (name := name_span(definition)) and name.covers(position):
                summary = class_summary(self._scene, definition)
                return (name, summary) if summary and summary.layers else None
        for site in self._observed:
            if site.includes_line(position.line) and (span := _name_span(site)).covers(position):
                summary = summary_held_by(self._scene, site)
                if summary and summary.layers:
                    return span, summary
        return None


def _name_span(site: Site) -> Span:
    """The last name of an attribute, or a parameter without its annotation."""
    span, node = site.span, site.node
    if isinstance(node, ast.Attribute):
        return span._replace(start=Position(span.end.line, span.end.column - len(node.attr)))
    if isinstance(node, ast.arg):
        return span._replace(end=Position(span.start.line, span.start.column + len(node.arg)))
    return span
