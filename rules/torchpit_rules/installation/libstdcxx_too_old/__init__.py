from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rule, Severity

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
