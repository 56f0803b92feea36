from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rule, Severity
from torchpit_rules.checkpoints import contents

rule = Rule("checkpoint-version-mismatch", severity=Severity.ERROR)

_NEWER = "the checkpoint comes from a newer torch than this one: upgrade torch"
_PICKLED = "the checkpoint pickles an object from {}, which this program does not have"


@rule.on_crash(
    r"is a zip archive|Attempted to read a PyTorch file with version \d+, but the maximum"
    r"|version_(number)? ?<= kMaxSupportedFileFormatVersion"
    r"|attribute '_rebuild_\w+' on <module 'torch|'torch\._\w+' has no attribute '_rebuild_"
)
def on_newer_format(crash: Evidence, ctx: Context) -> None:
    ctx.report(contents.load_call(crash) or crash.span, _NEWER)


@rule.on_crash(r"\S is$")
def on_clipped_message(crash: Evidence, ctx: Context) -> None:
    frames = crash.crash.frames
    if frames and "is a zip archive" in (frames[-1].code or ""):
        on_newer_format(crash, ctx)


@rule.on_crash(r"No module named|Can't get attribute|^module '[\w.]+' has no attribute")
def on_moved_class(crash: Evidence, ctx: Context) -> None:
    # An error inside a module that the file imports is that module's own.
    if not contents.is_in_load(crash) or "load" not in crash.library_functions:
        return
    names = re.findall(r"'([\w.]+)'", crash.message)[:2]
    if crash.message.startswith("Can't get"):
        names.reverse()
    name = ".".join(names)
    is_library = name.startswith(("torch.", "numpy."))
    message = _PICKLED.format(f"`{name}`" if name else "a module")
    advice = (
        f"use the version of {name.partition('.')[0]} that saved it"
        if is_library
        else "make it importable under that name, then save a state dict"
    )
    ctx.report(contents.load_call(crash) or crash.span, f"{message}: {advice}")


@rule.on_crash(
    r"^'(Conv\w+' object has no attribute 'padding_mode|GELU' object has no attribute 'approximate"
    r"|Upsample' object has no attribute 'recompute_scale_factor"
    r"|\w+' object has no attribute '(_non_persistent_buffers_set|_flat_weights\w*"
    r"|track_running_stats))'"
)
def on_old_layer(crash: Evidence, ctx: Context) -> None:
    layer, attribute = re.findall(r"'(\w+)'", crash.message)[:2]
    ctx.report(
        crash.span,
        f"this `{layer}` was pickled by another torch, and has no `{attribute}`: build the model "
        "anew and load the old one's `state_dict()`",
    )
