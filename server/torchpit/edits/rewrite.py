"""Carries out edit descriptions with libcst, which sees only the expression being changed."""

from __future__ import annotations

import ast

import libcst as cst

from torchpit.edits.descriptions import (
    AppendMethodCall,
    ExpressionEdit,
    RemoveKeyword,
    RenameMethod,
    Replace,
    SetKeyword,
)
from torchpit.edits.templates import filled_template
from torchpit.edits.text import TextEdit
from torchpit.source.files import Site
from torchpit.source.positions import Span

# libcst adds no parentheses: `.float()` on `a + b` would print as `a + b.float()`.
_BINDS_TIGHTLY = (cst.Name, cst.Attribute, cst.Call, cst.Subscript)
_TIGHT_EQUALS = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def text_edit_for(edit: ExpressionEdit) -> TextEdit | None:
    """None if libcst cannot parse the expression, or it has another form than the edit needs."""
    if isinstance(edit, Replace):
        return _smallest_edit(edit.site, filled_template(edit))
    if isinstance(edit, AppendMethodCall) and (link := _link_after_parentheses(edit)):
        return link
    try:
        # The brackets let the expression span lines, whatever their indentation.
        module = cst.parse_module(f"[{edit.site.text}]")
    except (cst.ParserSyntaxError, RecursionError):
        return None
    line = cst.ensure_type(module.body[0], cst.SimpleStatementLine)
    wrapper = cst.ensure_type(line.body[0], cst.Expr).value
    if not isinstance(wrapper, cst.List) or len(wrapper.elements) != 1:
        return None
    expression = wrapper.elements[0].value
    changed: cst.BaseExpression | None
    if isinstance(edit, AppendMethodCall):
        changed = _append_method_call(expression, edit)
    elif isinstance(edit, RenameMethod):
        changed = _rename_method(expression, edit)
    elif isinstance(edit, RemoveKeyword):
        changed = _remove_keyword(expression, edit)
    else:
        changed = _set_keyword(expression, edit)
    return None if changed is None else _smallest_edit(edit.site, module.code_for_node(changed))


def _link_after_parentheses(edit: AppendMethodCall) -> TextEdit | None:
    """In `(a == b).mean()`, the parentheses that are there serve the new call too."""
    file, node = edit.site
    parent = file.parents.get(node)
    if not isinstance(parent, ast.Attribute) or file.span_of(parent).start == edit.site.span.start:
        return None
    end = file.span_of(parent).end
    name = end._replace(column=end.column - len(parent.attr))
    return TextEdit(Span(file.path, name, name), f"{edit.method}({edit.arguments}).")


def _append_method_call(expression: cst.BaseExpression, edit: AppendMethodCall) -> cst.Call:
    if not isinstance(expression, _BINDS_TIGHTLY) and not expression.lpar:
        expression = expression.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    arguments = cst.ensure_type(cst.parse_expression(f"f({edit.arguments})"), cst.Call).args
    return cst.Call(cst.Attribute(expression, cst.Name(edit.method)), arguments)


def _rename_method(call: cst.BaseExpression, edit: RenameMethod) -> cst.Call | None:
    if not isinstance(call, cst.Call) or not isinstance(call.func, cst.Attribute):
        return None
    return call.with_changes(func=call.func.with_changes(attr=cst.Name(edit.method)))


def _remove_keyword(call: cst.BaseExpression, edit: RemoveKeyword) -> cst.Call | None:
    if not isinstance(call, cst.Call):
        return None
    kept = [arg for arg in call.args if arg.keyword is None or arg.keyword.value != edit.name]
    last = call.args[-1] if call.args else None
    if kept and last is not None and kept[-1] is not last:
        ending = {"comma": last.comma, "whitespace_after_arg": last.whitespace_after_arg}
        kept[-1] = kept[-1].with_changes(**ending)
    return call.with_changes(args=kept)


def _set_keyword(call: cst.BaseExpression, edit: SetKeyword) -> cst.Call | None:
    if not isinstance(call, cst.Call):
        return None
    value, args = cst.parse_expression(edit.code), list(call.args)
    for index, arg in enumerate(args):
        is_named = arg.keyword is not None and arg.keyword.value == edit.name
        if is_named or (index == edit.position and arg.keyword is None and not arg.star):
            args[index] = arg.with_changes(value=value)
            return call.with_changes(args=args)
        if arg.star:  # it may hold the argument already
            return None
    added = cst.Arg(value, cst.Name(edit.name), _TIGHT_EQUALS)
    if args and isinstance(last := args[-1], cst.Arg):
        if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
            return None
        args[-1], added = _make_room(call, last, added)
    return call.with_changes(args=[*args, added])


def _make_room(call: cst.Call, last: cst.Arg, added: cst.Arg) -> tuple[cst.Arg, cst.Arg]:
    """Follows the call's style: one argument a line, or all on one. Comments stay put."""
    has_comma = isinstance(last.comma, cst.Comma)
    closing = (
        last.comma.whitespace_after
        if isinstance(last.comma, cst.Comma)
        else last.whitespace_after_arg
    )
    before_last = call.whitespace_before_args
    if len(call.args) > 1 and isinstance(comma := call.args[-2].comma, cst.Comma):
        before_last = comma.whitespace_after
    gap: cst.BaseParenthesizableWhitespace = cst.SimpleWhitespace(" ")
    if isinstance(closing, cst.ParenthesizedWhitespace) and isinstance(
        before_last, cst.ParenthesizedWhitespace
    ):
        gap = closing.with_changes(last_line=before_last.last_line)
        closing = closing.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
    last = last.with_changes(
        comma=cst.Comma(whitespace_after=gap), whitespace_after_arg=cst.SimpleWhitespace("")
    )
    if has_comma:
        return last, added.with_changes(comma=cst.Comma(whitespace_after=closing))
    return last, added.with_changes(whitespace_after_arg=closing)


def _smallest_edit(site: Site, new: str) -> TextEdit:
    """Trims what both texts share, in whole words."""
    old, lines = site.text, site.file.lines
    head = _shared_start(old, new)
    while head and _splits_word(old, head) | _splits_word(new, head):
        head -= 1
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    while tail and _splits_word(old, len(old) - tail) | _splits_word(new, len(new) - tail):
        tail -= 1
    offset = lines.offset(site.span.start)
    start, end = lines.position(offset + head), lines.position(offset + len(old) - tail)
    return TextEdit(Span(site.file.path, start, end), new[head : len(new) - tail])


def _shared_start(a: str, b: str) -> int:
    differences = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def _splits_word(text: str, at: int) -> bool:
    pair = text[at - 1 : at + 1] if 0 < at < len(text) else ""
    return pair == "\r\n" or (len(pair) == 2 and f"_{pair}".isidentifier())
