"""The assist that keeps a layer's output, through a forward hook."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from torchpit.assists.layer_targets import Target, binder_of, can_run, targets_at
from torchpit.assists.scene import Scene
from torchpit.assists.writing import (
    Assist,
    Writer,
    attribute_names,
    end_of_block,
    free_name,
    indented,
    may_assign_none,
    stands_alone,
    words_in,
)
from torchpit.edits.descriptions import Edit
from torchpit.facts.events.core import Save
from torchpit.facts.events.modules import HookRegistration, ModuleCall
from torchpit.facts.heap import ABSENT
from torchpit.facts.tensors import Facts
from torchpit.models.torch.nn.tree import IS_READY_MADE, is_module
from torchpit.query.symbols import name_of
from torchpit.query.syntax import (
    block_of,
    class_of,
    function_of,
    receiver_name,
    sides_of,
    statement_of,
)
from torchpit.source.files import Site
from torchpit.source.positions import Position


def captures_at(scene: Scene, statement: Site, position: Position) -> Iterator[Assist]:
    for target in targets_at(scene, statement, position):
        binder = binder_of(target)
        if binder is not None and stands_alone(binder) and _can_hook(scene, target, binder):
            is_named = isinstance(target.key, str)
            what = f"the output of {target.code}" if is_named else "this layer's output"
            yield Assist(f"Capture {what}", partial(_edits, scene, target, binder))


def _can_hook(scene: Scene, target: Target, binder: Site) -> bool:
    layers = target.layers
    others = [value for value in target.values if value not in layers]
    if not all(map(can_run, layers)) or (others and not layers):
        return False
    if ABSENT in others and sides_of(binder) is None:
        return False
    if f"{target.code}.register_forward_hook(" in (class_of(binder) or scene.file).text:
        return False
    for hook in scene.events(HookRegistration):
        if hook.method == "register_forward_hook" and hook.owner in layers:
            return False
    calls = [call for call in scene.events(ModuleCall) if call.module in layers]
    if calls and all(call.is_direct for call in calls):
        return False
    if _method_for(target, binder) is not None:
        return True
    # A plain function would keep the model from being pickled, or from being loaded elsewhere.
    saved = (save.saved for save in scene.events(Save))
    function = function_of(binder)
    is_in_constructor = function is not None and name_of(function) == "__init__"
    return not is_in_constructor and not any(map(is_module, saved))


def _method_for(target: Target, binder: Site) -> Site | None:
    """The method in which the layer becomes an attribute of that method's object."""
    function = function_of(binder)
    is_own = function is not None and receiver_name(function) == target.root
    return function if is_own and class_of(binder) is not None else None


def _edits(scene: Scene, target: Target, binder: Site) -> list[Edit]:
    writer = Writer(binder)
    root, *steps = re.findall(r"\w+", target.code.replace("[-1]", ".last"))
    label = "_".join(steps) if steps and not steps[0].isdigit() else "_".join([root, *steps])
    kept = _kept_output(scene, target, writer)
    if (method := _method_for(target, binder)) is not None:
        taken = attribute_names(method, scene.files)
        hook, store = free_name([f"_capture_{label}"], taken), free_name([f"{label}_output"], taken)
        lines = [f"{root}.{store} = None", *_registration(target, binder, f"{root}.{hook}")]
        writer.insert(end_of_block(binder, target.owners), lines, after=True)
        header = f"def {hook}({root}, module, inputs, output):"
        writer.add_method(method, [header, f"    {root}.{store} = {kept}"])
        return writer.edits
    taken, shared = words_in(scene.file.text), _earlier_store(binder)
    hook = free_name([f"capture_{label}"], taken)
    store = shared.text.partition(" ")[0] if shared else free_name(["captured"], taken)
    gap = [""] * (2 if binder.node in scene.file.tree.body else 1)
    lines = [
        *([] if shared else [f"{store} = {{}}"]),
        *gap,
        f"def {hook}(module, inputs, output):",
        f"    {store}[{writer.quoted(label)}] = {kept}",
        *gap,
        *_registration(target, binder, hook),
    ]
    writer.insert(shared if shared and shared.line > binder.line else binder, lines, after=True)
    return writer.edits


def _registration(target: Target, binder: Site, hook: str) -> list[str]:
    call = [f"{target.code}.register_forward_hook({hook})"]
    made = (layer.made_by and statement_of(layer.made_by.site) for layer in target.layers)
    is_sure = target.values == target.layers or all(site == binder for site in made)
    if is_sure and not may_assign_none(binder):
        return call
    return [f"if {target.code} is not None:", *indented(call)]


def _earlier_store(binder: Site) -> Site | None:
    """The dict that this assist made for another layer, at or above the place of this one."""
    block = block_of(binder)
    stores = [
        first
        for first, second in pairwise(block[: block.index(binder) + 3])
        if re.fullmatch(r"captured\w* = \{\}", first.text)
        and name_of(second).startswith("capture_")
    ]
    return stores[-1] if stores else None


def _kept_output(scene: Scene, target: Target, writer: Writer) -> str:
    """A copy, as the next layer may work in place; and detached, so that no graph is kept."""
    layers = target.layers
    outputs = [call.output_facts for call in scene.events(ModuleCall) if call.module in layers]
    is_plain = all(IS_READY_MADE in one.slots and not one.cls.site for one in layers)
    if all(isinstance(output, Facts) for output in outputs) if outputs else is_plain:
        return "output.detach().clone()"
    if outputs and all(type(o) is tuple and o and isinstance(o[0], Facts) for o in outputs):
        return "output[0].detach().clone()"
    tensor = writer.spelt("torch.Tensor")
    return f"output.detach().clone() if isinstance(output, {tensor}) else output"
