"""Trainers keep what they are given, and any of their methods may move, cast or train it."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import Tuple
from torchpit.facts.values import NONE
from torchpit.models.kit.registry import define, function, method
from torchpit.models.kit.unseen import call_unseen
from torchpit.models.torch.autograd.schedulers import SCHEDULER

_TRAINER = Class("Trainer", has_unknown_base=True)
define("transformers.Trainer transformers.Seq2SeqTrainer", _TRAINER)


@method(_TRAINER, "__init__")
def _init(call: LiveCall) -> Value:
    call_unseen(call, "Trainer")
    if call.args and isinstance(call.args[0], Instance):
        given = Tuple((*call.args[1:], *call.kwargs.values()))
        call.world.heap.write(call.args[0], "<given>", given)
    return NONE


def _scheduler(call: LiveCall, position: int) -> Value:
    optimizer = (*call.args[position:], call.kwargs.get("optimizer"))[0]
    return call_unseen(call, "a scheduler") if optimizer is None else call.run(SCHEDULER, optimizer)


for _home in ("transformers", "transformers.optimization"):
    function(f"{_home}.get_scheduler")(lambda call: _scheduler(call, 1))
    for _shape in ("constant", "linear", "cosine", "polynomial_decay"):
        function(f"{_home}.get_{_shape}_schedule_with_warmup")(lambda call: _scheduler(call, 0))
