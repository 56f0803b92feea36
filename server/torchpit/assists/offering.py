"""The assists that apply at a place in a file."""

from __future__ import annotations

from torchpit.assists.capturing import captures_at
from torchpit.assists.gradient_checks import gradient_checks_at
from torchpit.assists.initialising import initialisation_at
from torchpit.assists.scene import Scene
from torchpit.assists.writing import Assist
from torchpit.source.files import Site
from torchpit.source.positions import Position

_FINDERS = (captures_at, initialisation_at, gradient_checks_at)


def assists_at(scene: Scene, position: Position) -> list[Assist]:
    node = scene.file.statement_at(position.line)
    if node is None:
        return []
    statement = Site(scene.file, node)
    return [assist for find in _FINDERS for assist in find(scene, statement, position)]
