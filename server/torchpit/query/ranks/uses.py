"""Whether a process's rank may decide which data it reads.

The rank and the world size are followed through variables, attributes, arguments and results, also
in code that never ran. A use that is not known to be harmless may pick data.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from torchpit.query import symbols, syntax, variables
from torchpit.query.syntax import (
    ancestors,
    argument_of,
    function_of,
    is_assigned,
    is_own_attribute,
    parameters_of,
    sides_of,
    statement_of,
)
from torchpit.query.trace import Trace
from torchpit.source.files import Site, SourceFile
from torchpit.source.symbols import names as names_used

__all__ = ["may_pick_data"]

_RANK = re.compile(r"rank|world_size|process_index|shard", re.IGNORECASE)
# The library functions and keywords that set a process up, or that print.
_HARMLESS = re.compile(
    r"process_group|device|cuda|^to$|map_location|spawn|start_processes|add_argument|putenv"
    r"|print|^log|^(debug|info|warning)$"
)
_CONVERSIONS = ("int", "str", "format", "get", "getenv", "getattr", "setdefault")


def may_pick_data(trace: Trace) -> bool:
    """Whether some use of the rank or the world size is not known to be harmless."""
    files = trace.files
    pending = list(dict.fromkeys(_sources(trace)))
    seen = set(pending)
    for site in pending:
        following = [] if _is_harmless(site, files) else _next_uses(site, files)
        if following is None:
            return True
        pending += set(following) - seen
        seen.update(following)
    return False


def _sources(trace: Trace) -> Iterator[Site]:
    """What libraries and launchers call so, and what the program gives to torch as such."""
    files = trace.files
    for name in filter(_RANK.search, names_used(files)):
        found = [*symbols.external(files, name), *symbols.strings(files, name)]
        is_own = any(is_assigned(site) and is_own_attribute(site) for site in found)
        if not is_own and not symbols.definitions(files, name):
            yield from (site for site in found if not is_assigned(site))
    for call in symbols.calls(files, "init_process_group"):
        for given in (argument_of(call, "rank", 4), argument_of(call, "world_size", 3)):
            for target in _holders(given, files) if given else ():
                yield from _reads(target, files) or ()
    for call in symbols.calls(files, "spawn", "start_processes"):
        worker = argument_of(call, "fn", 0)
        for parameters in _signatures(symbols.name_of(worker), files) if worker else ():
            yield from (read for first in parameters[:1] for read in _reads(first, files) or ())


def _holders(given: Site, files: Sequence[SourceFile], depth: int = 3) -> Iterator[Site]:
    """The variables that an argument comes through, also in the callers."""
    for target in (variables.bindings_of(given) or [given]) if given.is_dotted_name else ():
        yield target
        function = function_of(target)
        if function and depth and target in (parameters := parameters_of(function)):
            for call in symbols.calls(files, symbols.name_of(function)):
                passed = argument_of(call, symbols.name_of(target), parameters.index(target))
                yield from _holders(passed, files, depth - 1) if passed else ()


def _is_harmless(site: Site, files: Sequence[SourceFile]) -> bool:
    inner: ast.AST = site.node
    for outer in ancestors(site):
        node, name = outer.node, symbols.name_of(outer)
        if isinstance(node, ast.Call | ast.keyword) and inner is not getattr(node, "func", None):
            call = outer if isinstance(node, ast.Call) else next(ancestors(outer))
            if _HARMLESS.search(name) and not symbols.definitions(files, symbols.name_of(call)):
                return True
        elif isinstance(node, ast.BinOp | ast.AugAssign):
            divisor = node.right if isinstance(node, ast.BinOp) else node.value
            if inner is divisor and isinstance(node.op, ast.Div | ast.FloorDiv):
                return True
        if isinstance(node, ast.stmt):
            skips = isinstance(node, ast.If) and isinstance(node.body[-1], ast.Continue)
            return isinstance(node, ast.If | ast.Assert | ast.Raise) and not skips
        inner = node
    return False


def _next_uses(site: Site, files: Sequence[SourceFile]) -> list[Site] | None:
    """None if the value goes where it cannot be followed."""
    user = syntax.user_of(site)
    node = user.node
    if isinstance(node, ast.Call):
        if node.func is site.node or user.callee in _CONVERSIONS:
            return None if "shard" in symbols.name_of(user).lower() else [user]
        return _in_callee(user, site, files)
    if isinstance(node, ast.Subscript):
        is_variable = symbols.name_of(Site(site.file, node.value)) == "environ"
        return ([] if is_assigned(user) else [user]) if is_variable else None
    if isinstance(node, ast.Return) and (function := function_of(user)):
        name = symbols.name_of(function)
        uses = [*symbols.variables(files, name), *symbols.attributes(files, name)]
        return None if name.startswith("__") else uses
    if isinstance(node, ast.Assign) or sides_of(user):
        return _all_reads(syntax.targets_of(site), files)
    return [user] if isinstance(node, ast.expr) else [] if isinstance(node, ast.Expr) else None


def _in_callee(call: Site, given: Site, files: Sequence[SourceFile]) -> list[Site] | None:
    targets = [
        parameter
        for parameters in _signatures(call.callee or "", files)
        for position, parameter in enumerate(parameters)
        if argument_of(call, symbols.name_of(parameter), position) == given
    ]
    return _all_reads(targets, files) if targets else None


def _signatures(name: str, files: Sequence[SourceFile]) -> Iterator[list[Site]]:
    """The parameters of each function or constructor of this name, without a method's first."""
    for found in symbols.definitions(files, name):
        is_class = isinstance(found.node, ast.ClassDef)
        for function in symbols.definitions(found, "__init__") if is_class else [found]:
            is_method = isinstance(found.file.parents.get(function.node), ast.ClassDef)
            yield parameters_of(function)[is_method:]


def _all_reads(targets: list[Site], files: Sequence[SourceFile]) -> list[Site] | None:
    reads = [_reads(target, files) for target in targets]
    return None if None in reads else [read for some in reads for read in some or ()]


def _reads(target: Site, files: Sequence[SourceFile]) -> list[Site] | None:
    if isinstance(target.node, ast.Attribute):
        return [s for s in symbols.attributes(files, target.node.attr) if not is_assigned(s)]
    if isinstance(target.node, ast.Subscript):
        return [] if symbols.external(target, "environ") else None
    if isinstance(target.node, ast.arg):
        same = symbols.variables(statement_of(target), target.node.arg)
        return [s for s in same if not is_assigned(s) and target in variables.bindings_of(s)]
    return variables.reads_of(target)
