from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import PurePath

from torchpit.rulekit import Advice, Context, Evidence, Installation, Rule, Severity

rule = Rule("torch-not-installed", severity=Severity.ERROR)

_MISSING = r"No module named '?(torch|torchvision|torchaudio)'?(?:$|\s)"


@rule.on_crash(_MISSING)
def missing(crash: Evidence, ctx: Context) -> None:
    found = re.search(_MISSING, crash.texts[0])
    package = found[1] if found else "torch"
    ctx.report(
        crash.span,
        f"the Python that ran this has no `{package}`: activate the environment that has it, or "
        f"run `python -m pip install {package}` with that same Python",
    )


@rule.on_crash(r"'torch' is not a package")
def shadowed(crash: Evidence, ctx: Context) -> None:
    ctx.report(crash.span, "a file named `torch.py` hides PyTorch: rename it")


@rule.on_installation
def in_installation(found: Installation) -> Iterator[Advice]:
    for path in map(PurePath, found.shadows):
        culprit = path.parent if path.stem == "__init__" else path
        message = f"`import {culprit.stem}` finds {culprit} instead of an installed package"
        yield Advice(Severity.ERROR, message, "rename it, or move it out of the way")
    if "torch" not in found.packages:
        yield Advice(
            Severity.ERROR,
            "this Python has no `torch`",
            "examine the environment that has it, or install it in this one: "
            f"{found.python.pip} install torch",
        )


@rule.on_crash(r"No module named '?torch\._C'?$|Failed to load PyTorch C extensions")
def incomplete(crash: Evidence, ctx: Context) -> None:
    ctx.report(
        crash.span,
        "the `torch` that Python found lacks its compiled part: it is a source checkout, or was "
        "installed for another version of Python",
    )
