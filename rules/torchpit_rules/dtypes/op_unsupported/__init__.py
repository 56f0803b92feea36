from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rank, Rule, Severity

rule = Rule("op-unsupported", severity=Severity.ERROR)

_FOR_DTYPE = r"""\b(\w+)["']? (?:is )?not implemented for (?:type )?'(\w+)'"""
# `{0}` and `{1}` are what the pattern captures.
_CAUSES = {
    r"operator '([\w:.]+)' is not current(?:ly)? (?:implemented for|supported on) the MPS": (
        "`{0}` does not exist on MPS: set `PYTORCH_ENABLE_MPS_FALLBACK=1` before torch is "
        "imported, or run it on the CPU"
    ),
    r"Cannot convert a MPS Tensor to float64": "MPS has no float64: call `.float()` first",
    r"\b(\w+) is not supported on MPS": "MPS does not support {0}: upgrade torch, or use the CPU",
    r"Could not run '([\w:.]+)' with arguments from the '(Sparse\w+)' backend": (
        "`{0}` does not take this sparse tensor ({1}): call `.to_dense()` first"
    ),
    r"Could not run '([\w:.]+)' with arguments from the '(Quantized\w+)' backend": (
        "`{0}` does not take this quantized tensor ({1}): dequantize it first"
    ),
    r"Could not run '(quantized::[\w.]+)' with arguments from the '(\w+)' backend": (
        "`{0}` needs a quantized tensor on the CPU, and got a plain {1} one"
    ),
    r"Could not run '([\w:.]+)' with arguments from the '(\w+)' backend": (
        "this build has no `{0}` for the {1} back end: use another device, or a build that has it"
    ),
    r"derivative for '?([\w:]+)'? is not implemented": (
        "`{0}` has no gradient: detach its input, or compute the same with other operations"
    ),
    r"\b(\w+)(?: [\w ']{0,60})? does not have a deterministic implementation": (
        "`{0}` has no deterministic form: replace it, or pass `warn_only=True` to "
        "`torch.use_deterministic_algorithms`"
    ),
    r"Got unsupported ScalarType (\w+)": "NumPy has no {0}: call `.float()` before converting",
    r"CUDA Device does not support bfloat16": "this GPU has no bfloat16: use float16 or float32",
}


@rule.on_crash(_FOR_DTYPE, rank=Rank.GENERAL)
def for_dtype(crash: Evidence, ctx: Context) -> None:
    found = re.search(_FOR_DTYPE, crash.texts[0])
    if found is None or not re.fullmatch(
        r"Half|BFloat16|Float\w*|Double|Complex\w+|Long|U?Int\d*|Short|Char|Byte|Bool", found[2]
    ):
        return
    kernel, dtype = found.groups()
    advice = "call `.float()` on its input"
    if dtype in ("Half", "BFloat16") and re.search(r"cpu|impl_$", kernel):
        advice = "on the CPU, keep the model and its input in float32"
    elif dtype.startswith("Complex"):
        advice = "apply it to `.abs()`, or to `.real` and `.imag`"
    elif re.search(r"bitwise|shift|bincount", kernel):
        advice = "it needs integers" + (" or bools" if "bitwise" in kernel else "")
    elif dtype in ("Float", "Double"):
        advice = "cast its input to a dtype that it takes"
    ctx.report(crash.span, f"the kernel `{kernel}` does not exist for {dtype} tensors: {advice}")


@rule.on_crash("|".join(_CAUSES), rank=Rank.GENERAL)
def for_back_end(crash: Evidence, ctx: Context) -> None:
    for pattern, cause in _CAUSES.items():
        if not crash.crash.is_warning and (found := re.search(pattern, crash.texts[0])):
            ctx.report(crash.span, cause.format(*found.groups()))
            return
