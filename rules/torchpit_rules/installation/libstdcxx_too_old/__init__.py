from __future__ import annotations

import re
from collections.abc import Iterator

from torchpit.query import compatibility
from torchpit.rulekit import Advice, Context, Evidence, Installation, Rule, Severity

rule = Rule("libstdcxx-too-old", severity=Severity.ERROR)

_MISSING = r"libstdc\+\+\.so[\d.]*: version .?((?:GLIBCXX|CXXABI)_[\d.]*\d).? not found"


@rule.on_crash(_MISSING)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    text = crash.texts[0]
    found = re.search(_MISSING, text)
    if found is None or crash.is_another_frameworks:
        return
    package = re.search(r"required by \S*-packages/(\w+)", text)
    needer = f"`{package[1]}`" if package else "a library"
    if re.search(r"(^| )/(usr/)?lib[\w/-]*/libstdc", text):
        advice = (
            "the system's libstdc++ lacks it: load the environment's newer one first, with "
            "`LD_PRELOAD`"
        )
    else:
        advice = "the libstdc++ that was loaded lacks it: update that one, or preload a newer one"
    ctx.report(crash.span, f"{needer} needs {found[1]}, and {advice}")


@rule.on_installation
def in_installation(found: Installation) -> Iterator[Advice]:
    loaded, own = found.libstdcxx, found.environment_libstdcxx
    if (
        loaded
        and own
        and compatibility.numbers(own.glibcxx) > compatibility.numbers(loaded.glibcxx)
    ):
        yield Advice(
            Severity.INFO,
            f"torch loads a libstdc++ with GLIBCXX_{loaded.glibcxx}, and the environment's own "
            f"packages may need up to GLIBCXX_{own.glibcxx}",
            f"if an import fails after `import torch`, set `LD_PRELOAD` to {own.path}",
        )
