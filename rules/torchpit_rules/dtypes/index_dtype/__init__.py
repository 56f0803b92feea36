from __future__ import annotations

import re

from torchpit.query import Site, dataflow, faults, syntax, wording
from torchpit.rulekit import AppendMethodCall, Context, Evidence, Fix, Operands, Rule, Severity
from torchpit_rules.dtypes.casting import (
    DType,
    Facts,
    holds_fractions,
    if_whole,
    report_cast,
)

rule = Rule("index-dtype", severity=Severity.ERROR)

_TAKE_AN_INDEX = ("gather", "index_select", "scatter", "scatter_")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _name(facts: Facts) -> str:
    return facts.dtype.name if facts.dtype else "another dtype"


@rule.on(faults.IndexIsNotInteger)
def on_index(fault: faults.IndexIsNotInteger, ctx: Context) -> None:
    is_subscript = fault.site.callee is None
    message = f"{wording.show_call(fault.call)} needs integer indices but gets {_name(fault.index)}"
    made_by = dataflow.producer(fault.index.node).op
    if is_subscript and made_by in _COMPARISONS:
        report_cast(ctx, fault, lambda f: f.index, DType.bool, message)
    else:
        # Ones and zeros in a subscript may be positions or a mask.
        is_unclear = holds_fractions(fault.index) or (is_subscript and made_by in ("zeros", "ones"))
        wanted = None if is_unclear else DType.int64
        report_cast(ctx, fault, lambda f: f.index, wanted, message, "entry")


@rule.on(faults.ClassesAreNotLong)
def on_one_hot(fault: faults.ClassesAreNotLong, ctx: Context) -> None:
    wanted = None if holds_fractions(fault.tensor) else DType.int64
    message = f"`one_hot` needs int64 classes but gets {_name(fault.tensor)}"
    report_cast(ctx, fault, lambda f: f.tensor, wanted, message)


@rule.on(faults.MaskIsNotBool)
def on_mask(fault: faults.MaskIsNotBool, ctx: Context) -> None:
    if fault.mask.dtype is not DType.uint8 or ctx.torch_version >= (2, 1):
        message = f"{wording.show_call(fault.call)} needs a bool mask but gets {_name(fault.mask)}"
        wanted = None if holds_fractions(fault.mask) else DType.bool
        report_cast(ctx, fault, lambda f: f.mask, wanted, message)


def _index_argument(crash: Evidence) -> Site | None:
    call = None if crash.library_functions else crash.only_call(*_TAKE_AN_INDEX)
    is_method = call and call.receiver and call.receiver.text != "torch"
    return call and syntax.argument_of(call, "index", 1 if is_method else 2)


def _long(site: Site) -> Fix:
    return if_whole(Fix("Add `.long()`", (AppendMethodCall(site, "long"),)))


def _operands(crash: Evidence) -> Operands | None:
    """Only a table's message has the argument's name, which an old one for devices has too."""
    is_table = "'indices'" in crash.message and not re.search("backend|device", crash.message)
    return Operands(faults.IndexIsNotInteger) if is_table else None


@rule.on_crash(
    r"'indices' to have (one of the following )?scalar type|tensors used as indices must be long"
    r"|Expected dtype int(32/int|32 or int)?64 for index|for argument #\d '(index|indices)'",
    confirms=faults.IndexIsNotInteger,
    operands=_operands,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    if "backend" in crash.message or "device" in crash.message:
        return
    message = "the indices are not integers: they need `.long()`"
    if index := _index_argument(crash):
        ctx.report(index, message, fixes=[_long(index)])
    else:
        ctx.report(crash.span, message)


@rule.on_crash(r"one_hot is only applicable to index tensor", confirms=faults.ClassesAreNotLong)
def in_one_hot_traceback(crash: Evidence, ctx: Context) -> None:
    call = crash.only_call("one_hot")
    classes = call and syntax.argument_of(call, "tensor", 0)
    fixes = [_long(classes)] if classes else []
    ctx.report(classes or crash.span, "`one_hot` needs int64 classes", fixes=fixes)


@rule.on_crash(
    r"only supports boolean masks|expected condition to be a boolean tensor"
    r"|expected BoolTensor (or ByteTensor )?for mask|expected mask dtype to be Bool"
    r"|scalar type (Bool|Byte) but got scalar type \w+ for argument #\d 'mask'",
    confirms=faults.MaskIsNotBool,
)
def in_mask_traceback(crash: Evidence, ctx: Context) -> None:
    call = None if crash.library_functions else crash.only_call("masked_fill", "masked_fill_")
    is_method = call and call.receiver and call.receiver.text != "torch"
    mask = syntax.argument_of(call, "mask", 0) if call and is_method else None
    fixes = [Fix("Add `.bool()`", (AppendMethodCall(mask, "bool"),))] if mask else []
    ctx.report(mask or crash.span, "the mask is not a bool tensor", fixes=fixes)
