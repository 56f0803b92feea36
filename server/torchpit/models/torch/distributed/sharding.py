"""Sharding a module in place. Its hooks then move what the module is given."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.heap import Value
from torchpit.facts.values import NONE
from torchpit.models.kit.registry import function
from torchpit.models.kit.unseen import call_unseen
from torchpit.models.torch.nn.tree import is_module
from torchpit.models.torch.nn.wrappers import map_tensors, placed


def _move_inputs(call: LiveCall) -> Value:
    return map_tensors(call.world, call.args[1], lambda tensor: placed(call, tensor, None))


@function("torch.distributed.fsdp.fully_shard torch.distributed._composable.fsdp.fully_shard")
@function("torch.distributed.tensor.parallel.parallelize_module")
def _shard(call: LiveCall) -> Value:
    module = call.world.resolve((*call.args, call.kwargs.get("module", NONE))[0])
    if is_module(module):
        call.run_method(
            module,
            "register_forward_pre_hook",
            call.world.closures.native("move inputs", _move_inputs),
        )
    return call_unseen(call, call.site.callee)
