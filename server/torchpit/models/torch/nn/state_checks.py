"""Whether what `load_state_dict` is given fits the module."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import conflict
from torchpit.facts.faults.checkpoints import (
    StateIsNested,
    StateIsNoDict,
    StateKeysDiffer,
    StateOfOtherLayers,
    StatePrefixDiffers,
    StateSizeDiffers,
)
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Bound, Instance
from torchpit.facts.shapes import settled
from torchpit.facts.state_dicts import ModuleState, module_state
from torchpit.facts.values import Const, Dict, Unknown
from torchpit.models.kit.classes import MODULE, OPAQUE_MODULE, STR, class_of
from torchpit.models.torch.nn.tree import is_module, modules_in, tensors_in, walk
from torchpit.models.torch.nn.wrappers import unwrapped

_OVERRIDES = ("state_dict", "load_state_dict", "_load_from_state_dict", "_save_to_state_dict")


def check_state(call: LiveCall, owner: Value, state: Value, is_strict: bool | None) -> None:
    world, state = call.world, call.world.resolve(state)
    module, prefix = unwrapped(world, owner)
    if (kind := _kind_of(state)) is not None:
        world.emit(StateIsNoDict(call.record, kind))
    elif not isinstance(module, Instance) or _renames_keys(module):
        return
    elif isinstance(state, Dict):
        entries = state.entries().items()
        keys = [
            key.value
            for key, entry in entries
            if isinstance(key, Const) and module_state(world.resolve(entry))
        ]
        if keys:
            world.emit(StateIsNested(call.record, tuple(map(str, keys)), raises=bool(is_strict)))
    elif (saved := module_state(state)) and isinstance(saved.module, Instance):
        if _renames_keys(saved.module) or _may_be_wrapper(saved.module) or _may_be_wrapper(module):
            return
        is_alike = saved.layers is not None and saved.layers == layers_of(module)
        is_alike = is_alike and saved.tensors.keys() == {
            f"{prefix}{n}" for n in tensors_in(module).values()
        }
        world.note_check(call.record, StateKeysDiffer, is_alike)
        if saved.prefix != prefix:
            fault = StatePrefixDiffers(call.record, saved.prefix, prefix, saved.taken_by)
            fault.raises = bool(is_strict)
            world.emit(fault)
        elif not (is_strict and _check_layers(call, module, saved)):
            _check_sizes(call, module, saved)


def _kind_of(state: Value) -> str | None:
    if class_of(state) is STR or (isinstance(state, Unknown) and state.made_by == "os.path.join"):
        return "path"
    return "module" if is_module(state) else "method" if isinstance(state, Bound) else None


def _renames_keys(module: Instance) -> bool:
    return any(
        cls.site is not None and cls.slots.get(name, ABSENT) is not ABSENT
        for part in modules_in(module)
        for cls in part.cls.mro
        for name in _OVERRIDES
    )


def _may_be_wrapper(module: Instance) -> bool:
    return module.cls is OPAQUE_MODULE or module.get("module") is not ABSENT


def layers_of(module: Instance) -> frozenset[str] | None:
    """The dotted path of the module and of each one below it, if all are known."""
    paths = set()
    for name, value, is_sure in walk(module):
        if name is None or not is_sure or isinstance(value, Unknown):
            return None
        if isinstance(value, Instance):
            if value.is_open or value.cls is OPAQUE_MODULE or MODULE not in value.cls.mro:
                return None
            paths.add(name)
    return frozenset(paths)


def _check_layers(call: LiveCall, module: Instance, saved: ModuleState) -> bool:
    own = layers_of(module)
    if own is None or saved.layers is None:
        return False
    names = filter(None, tensors_in(module).values())
    missing = tuple(name for name in names if name.rpartition(".")[0] not in saved.layers)
    unexpected = tuple(
        key
        for key, facts in saved.tensors.items()
        if facts.requires_grad and key.removeprefix(saved.prefix).rpartition(".")[0] not in own
    )
    if missing or unexpected:
        call.world.emit(StateOfOtherLayers(call.record, missing, unexpected, saved.taken_by))
    return bool(missing or unexpected)


def _check_sizes(call: LiveCall, module: Instance, saved: ModuleState) -> None:
    if layers_of(module) is None or saved.layers is None:
        return
    layers = {path: layer for layer, path in modules_in(module).items()}
    for tensor, name in tensors_in(module).items():
        facts = saved.tensors.get(f"{saved.prefix}{name}")
        shape = facts and settled(facts.shape)
        if name and isinstance(shape, tuple) and tensor.dims is not None:
            for pair in zip(shape, tensor.dims, strict=False):
                if (defaults := conflict(*pair)) is not None:
                    layer = layers.get(name.rpartition(".")[0])
                    fault = StateSizeDiffers(
                        call.record, name, shape, tensor.dims, layer, saved.taken_by
                    )
                    fault.assumptions = defaults
                    call.world.emit(fault)
                    return
