"""Environment variables. Those that a launcher sets give the process's rank."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.heap import Value
from torchpit.facts.ranks import RANK_VARIABLES
from torchpit.facts.values import Const, Unknown
from torchpit.models.kit.registry import function


@function("os.getenv os.environ.get os.environ.__getitem__")
def _variable(call: LiveCall) -> Value:
    name = call.world.resolve(call.args[0]) if call.args else None
    value = Unknown("an environment variable")
    value.truncated = RANK_VARIABLES.get(name.value) if isinstance(name, Const) else None
    return value
