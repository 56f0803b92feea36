from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rule, Severity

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


@rule.on_crash(r"No module named '?torch\._C'?$|Failed to load PyTorch C extensions")
def incomplete(crash: Evidence, ctx: Context) -> None:
    ctx.report(
        crash.span,
        "the `torch` that Python found lacks its compiled part: it is a source checkout, or was "
        "installed for another version of Python",
    )
