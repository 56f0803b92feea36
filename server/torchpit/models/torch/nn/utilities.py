"""`torch.nn.utils`: clipping and reparametrisation."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dtypes import DType
from torchpit.facts.events.modules import Clip
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, TRUE, Const, Unknown, alternatives
from torchpit.models.kit.registry import function
from torchpit.models.kit.results import change_facts, new_leaf
from torchpit.models.kit.unseen import call_unseen
from torchpit.models.torch.autograd.optimizers import known_parameters
from torchpit.models.torch.nn.tree import IS_REPARAMETRISED


def _clip(call: LiveCall) -> tuple[Tensor, ...]:
    given = call.world.resolve((*call.args, call.kwargs.get("parameters", Unknown("any")))[0])
    items = (given,) if isinstance(given, Tensor) else call.machine.items(given, call)
    event = call.world.emit(Clip(call.record, *known_parameters(items)))
    return event.parameters if event.is_complete else ()


@function("nn.utils.clip_grad_norm_ nn.utils.clip_grad_norm nn.utils.clip_grad.clip_grad_norm_")
def clip_norm(call: LiveCall) -> Value:
    dtypes = {parameter.facts.dtype for parameter in _clip(call)}
    return new_leaf(call, (), DType.float32 if dtypes == {DType.float32} else None, None)


@function("nn.utils.clip_grad_value_ nn.utils.clip_grad.clip_grad_value_")
def clip_values(call: LiveCall) -> Value:
    _clip(call)
    return NONE


@function("nn.utils.weight_norm nn.utils.spectral_norm")
@function("nn.utils.weight_norm.weight_norm nn.utils.spectral_norm.spectral_norm")
@function("nn.utils.parametrizations.weight_norm nn.utils.parametrizations.spectral_norm")
@function("nn.utils.parametrizations.orthogonal")
@function("nn.utils.remove_weight_norm nn.utils.remove_spectral_norm")
def _reparametrise(call: LiveCall) -> Value:
    """The weight keeps its shape, and goes on standing for the parameters that now make it."""
    given = dict(zip(("module", "name"), call.args, strict=False)) | call.kwargs
    module, name = given.get("module"), given.get("name", Const("weight"))
    if module is None or not isinstance(name, Const):
        return call_unseen(call, call.site.callee)
    for one in alternatives(call.world.resolve(module)):
        if isinstance(one, Instance):
            call.world.heap.write(one, IS_REPARAMETRISED, TRUE)
            weight = one.get(str(name.value))
            if isinstance(weight, Tensor):
                change_facts(call, weight, weight.facts._replace(is_leaf=None, layout=None))
    return module
