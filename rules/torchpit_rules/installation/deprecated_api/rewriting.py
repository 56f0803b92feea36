"""Turns a row's rewrites into fixes. None is safe: the program may also run on an older torch."""

from __future__ import annotations

import re
from dataclasses import replace

from torchpit.query import Site, events, syntax
from torchpit.rulekit import Edit, Fix, RemoveKeyword, Replace, spelling_of
from torchpit_rules.installation.deprecated_api.rows import Keyword, Name

_DOTTED = r"\b(?:torch|torchvision|math|itertools|collections)(?:\.\w+)+"


def arguments_of(use: events.NameUsed, row: Name) -> dict[str, Site] | None:
    """By the name of their parameter. None unless each is written out."""
    positional, keywords = (
        syntax.positional_arguments(use.site),
        syntax.keywords(use.site),
    )
    if positional is None or keywords is None:
        return None
    receiver = use.site.receiver
    if use.is_member and receiver:
        positional = [receiver, *positional]
    if len(positional) > len(row.signature.split()):
        return None
    named = {name: value for name in keywords if (value := syntax.argument_of(use.site, name))}
    return dict(zip(row.signature.split(), positional, strict=False)) | named


def name_fixes(use: events.NameUsed, row: Name) -> list[Fix]:
    if use.form == "import":
        return _import_fixes(use, row)
    if row.new:
        return _replacement(use.spelling, row.new, {})
    if use.form == "read":
        return _replacement(use.spelling, row.rewrites["@"], {}) if "@" in row.rewrites else []
    arguments = arguments_of(use, row)
    if arguments is None or "#" in use.site.text:  # a comment would be lost
        return []
    for form, template in row.rewrites.items():
        if (others := _others(form, arguments, row)) is not None:
            rest = ", ".join(f"{name}={{{name}}}" for name in others)
            code = (
                template.replace("{*}", rest)
                if rest
                else re.sub(r", \{\*\}|\{\*\}, ", "", template)
            )
            fix = _replacement(use.site, code, arguments)[0]
            if row.differs:
                fix = replace(fix, title=f"{fix.title}, which {row.differs}", is_workaround=True)
            return [fix]
    return []


def _others(form: str, arguments: dict[str, Site], row: Name) -> list[str] | None:
    """The arguments that `*` stands for, if the call has this form."""
    wanted = dict(part.partition("=")[::2] for part in form.split() if part != "*")
    for name, literal in wanted.items():
        pattern = r"-?\d+" if literal == "#" else literal or r"(?s).*"
        if name not in arguments or not re.fullmatch(pattern, arguments[name].text):
            return None
    others = [name for name in arguments if name not in wanted]
    # A parameter that some form spells out has another name or meaning in the replacement.
    spelt = {part.partition("=")[0] for other in row.rewrites for part in other.split()}
    return None if others and ("*" not in form.split() or spelt & set(others)) else others


def _replacement(site: Site, template: str, arguments: dict[str, Site]) -> list[Fix]:
    imports: dict[Edit, None] = {}

    def spelt(dotted: re.Match[str]) -> str:
        spelling = spelling_of(dotted[0], site)
        imports.update(dict.fromkeys(spelling.imports))
        return spelling.code

    code = re.sub(_DOTTED, spelt, template)
    names = re.findall(r"\{(\w+)\}", code)
    shown = code.format(**{name: arguments[name].brief for name in names})
    numbered = code.format(**{name: f"{{{index}}}" for index, name in enumerate(names)})
    edit = Replace(site, numbered, tuple(arguments[name] for name in names))
    return [Fix(f"Replace with `{shown}`", (edit, *imports))]


def _import_fixes(use: events.NameUsed, row: Name) -> list[Fix]:
    alone = re.fullmatch(r"from [\w.]+ import (?:\w+ as )?(\w+)", use.site.text)
    if not alone or not row.new:
        return []
    module, _, name = row.new.rpartition(".")
    code = f"from {module} import {name}" + (f" as {alone[1]}" if alone[1] != name else "")
    return [Fix(f"Replace with `{code}`", (Replace(use.site, code),))]


def keyword_fixes(call: Site, name: str, row: Keyword, rivals: int) -> list[Fix]:
    """`rivals` counts the other deprecated keywords that the same new one replaces."""
    keywords, value = syntax.keywords(call), syntax.argument_of(call, name)
    code = row.rewrites.get(value.text, row.rewrites.get("*")) if value else None
    if keywords is None or value is None or code is None or rivals:
        return []
    if row.most_positionals is not None:
        positional = syntax.positional_arguments(call)
        if positional is None or len(positional) > row.most_positionals:
            return []
    if not code:
        return [Fix(f"Remove `{name}`", (RemoveKeyword(call, name),))]
    if code.partition("=")[0] in keywords:
        return []
    return [Fix(f"Use `{code.format(value.brief)}`", (Replace(keywords[name], code, (value,)),))]
