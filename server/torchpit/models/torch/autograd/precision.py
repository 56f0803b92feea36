"""Mixed precision: autocast and the gradient scaler."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dtypes import DType
from torchpit.facts.events.modules import ScalerCall
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, TRUE, Const, Unknown, boolean
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.conversions import as_device, as_tensor
from torchpit.models.kit.registry import function, library_class, method
from torchpit.models.kit.results import new_result
from torchpit.models.kit.rows import attempt, takes
from torchpit.models.kit.unseen import opaque_result
from torchpit.models.torch.autograd.modes import as_flag, mode_switch
from torchpit.models.torch.autograd.optimizers import parameters_of

_DEFAULT_DTYPES = {"cuda": DType.float16, "cpu": DType.bfloat16}
_IS_ENABLED = "<is enabled>"


def unknown_autocast(call: LiveCall) -> Instance:
    names = ("autocast", "autocast_device", "autocast_dtype")
    return mode_switch(call, **{name: Unknown("a mode") for name in names})


def _autocast(names: str, signature: str, fixed_device: str | None = None) -> None:
    def switch(a: Arguments) -> Value:
        device = None if fixed_device else as_device(a.world, a["device_type"])
        kind = fixed_device or (device and device.kind)
        dtype = a["dtype"]
        if dtype == NONE:
            dtype = Const(_DEFAULT_DTYPES[kind]) if kind in _DEFAULT_DTYPES else Unknown("a dtype")
        return mode_switch(
            a.call,
            autocast=as_flag(a.call, a["enabled"]),
            autocast_device=Const(kind) if kind else Unknown("a device's type", str),
            autocast_dtype=dtype,
        )

    @function(names)
    def handle(call: LiveCall) -> Value:
        return attempt(lambda: switch(Arguments(call, signature)), None) or unknown_autocast(call)


_autocast(
    "torch.autocast torch.amp.autocast torch.amp.autocast_mode.autocast",
    "device_type, dtype=None, enabled=True, cache_enabled=None",
)
for _kind in ("cuda", "cpu"):
    _autocast(
        f"torch.{_kind}.amp.autocast torch.{_kind}.amp.autocast_mode.autocast",
        "enabled=True, dtype=None, cache_enabled=True",
        _kind,
    )


@function("torch.amp.custom_fwd torch.amp.custom_bwd")
@function("torch.cuda.amp.custom_fwd torch.cuda.amp.custom_bwd")
def _custom_function_decorator(call: LiveCall) -> Value:
    if call.kwargs.get("cast_inputs", NONE) != NONE:
        return Unknown("a decorator that casts")
    return (
        call.args[0]
        if call.args
        else call.world.closures.native("decorator", _custom_function_decorator)
    )


SCALER = library_class("torch.amp.GradScaler torch.GradScaler torch.amp.grad_scaler.GradScaler")
_OLD_SCALER = library_class(
    "torch.cuda.amp.GradScaler torch.cuda.amp.grad_scaler.GradScaler torch.cpu.amp.GradScaler",
    SCALER,
)


def _initialises(call: LiveCall, enabled_position: int) -> Value:
    default = Unknown("a flag", bool) if call.has_unknown_args else TRUE
    enabled = (*call.args[enabled_position:], call.kwargs.get("enabled", default))[0]
    if call.args and isinstance(scaler := call.args[0], Instance):
        call.world.heap.write(scaler, _IS_ENABLED, as_flag(call, enabled))
        call.world.heap.write(scaler, Instance.IS_OPEN, TRUE)
    return NONE


method(SCALER, "__init__")(lambda call: _initialises(call, 6))
method(_OLD_SCALER, "__init__")(lambda call: _initialises(call, 5))


def _enabled(a: Arguments) -> bool | None:
    scaler = a["self"]
    flag = a.world.resolve(scaler.get(_IS_ENABLED)) if isinstance(scaler, Instance) else None
    return bool(flag.value) if isinstance(flag, Const) else None


def _record(a: Arguments, name: str, argument: Value = NONE, result: Value = NONE) -> Value:
    if isinstance(scaler := a["self"], Instance):
        trained = (p.facts for p in parameters_of(argument)[0] if p.facts.requires_grad)
        half = next((facts for facts in trained if facts.dtype is DType.float16), None)
        a.world.emit(ScalerCall(a.record, scaler, name, _enabled(a), argument, result, half))
    return result


@method(SCALER, "scale")
@takes("self, outputs")
def _scale(a: Arguments) -> Value:
    given = a.world.single(a["outputs"])
    if _enabled(a) is False:
        return _record(a, "scale", given, given)
    if not isinstance(given, (Tensor, Unknown)):
        return _record(a, "scale", given, opaque_result(a.call, "scaled losses"))
    loss = as_tensor(a.call, given, is_required=False)
    facts = loss.facts
    dtype = facts.dtype if facts.dtype in (DType.float32, DType.float64) else None
    scaled = new_result(a.call, "scale", facts.shape, dtype, facts.device, None, inputs=[loss])
    if isinstance(given, Unknown):
        return _record(
            a, "scale", given, Unknown("a loss", depends=scaled.facts.node.may, shadow=scaled)
        )
    return _record(a, "scale", given, scaled)


@method(SCALER, "step")
@takes("self, optimizer, *args, **kwargs")
def _step(a: Arguments) -> Value:
    _record(a, "step", a["optimizer"])
    return a.call.run_method(a["optimizer"], "step", *a.call.args[2:])


method(SCALER, "unscale_")(
    takes("self, optimizer")(lambda a: _record(a, "unscale_", a["optimizer"]))
)
method(SCALER, "update")(takes("self, new_scale=None")(lambda a: _record(a, "update")))
method(SCALER, "get_scale get_growth_factor")(lambda _: Unknown("a scale", float))
method(SCALER, "state_dict")(lambda _: Unknown("a scaler's state"))
method(SCALER, "load_state_dict")(lambda _: NONE)


@method(SCALER, "is_enabled")
@takes("self")
def _is_enabled(a: Arguments) -> Value:
    """A scaler for a device that is missing switches itself off."""
    return boolean(False) if _enabled(a) is False else Unknown("a flag", bool)
