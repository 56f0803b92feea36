"""Sharding a module in place. Its hooks then move what the module is given."""

from __future__ import annotations

from torchpit.domain.calls import Call
from torchpit.domain.heap import Value
from torchpit.domain.objects import Native
from torchpit.domain.values import NONE
from torchpit.library.nn.tree import is_module
from torchpit.library.nn.wrappers import map_tensors, placed
from torchpit.library.registry import function
from torchpit.library.unseen import call_unseen


def _move_inputs(call: Call) -> Value:
    return map_tensors(call.world, call.args[1], lambda tensor: placed(call, tensor, None))


@function("torch.distributed.fsdp.fully_shard torch.distributed._composable.fsdp.fully_shard")
@function("torch.distributed.tensor.parallel.parallelize_module")
def _shard(call: Call) -> Value:
    module = call.world.resolve((*call.args, call.kwargs.get("module", NONE))[0])
    if is_module(module):
        call.run_method(module, "register_forward_pre_hook", Native("move inputs", _move_inputs))
    return call_unseen(call, call.site.callee)
