"""The versions of a package that a project's requirements, setup, lock and conda files allow.

These files belong to other tools, so what cannot be understood in them is passed over in silence.
"""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchpit.evidence.environment.environments import import_name
from torchpit.source.decoding import unicode_text
from torchpit.source.toml import parse_toml

_Pins = Iterator[tuple[str, str]]  # a package's name, and a specifier in pip's syntax
_CONDA_NAMES = {"pytorch": "torch", "pytorch-cpu": "torch", "pytorch-gpu": "torch"}
_CONDA_SPEC = re.compile(r"(?:\S+::)?([\w.-]+) *((?:[<>=!~]*\d[\w.*+]*[,|]? ?)+)")
_ARCHIVE = re.compile(r"([A-Za-z][\w.]*)-(\d[\d.]*\d)[^/]*\.whl")
_REPOSITORY = re.compile(r"git\+\w+://[^/\s]+/[^/\s]+/([\w-]+)")


def pins_of(file: Path, packages: Collection[str]) -> dict[str, list[SpecifierSet]]:
    """Several are alternatives, as for different platforms. A bare name has none."""
    found: dict[str, list[SpecifierSet]] = {}
    with suppress(OSError, ValueError, RecursionError, AttributeError, LookupError, TypeError):
        text = unicode_text(file.read_bytes())
        if any(map(text.lower().replace("-", "_").__contains__, packages)):
            for name, specifier in _reader_of(file)(text):
                if import_name(name) in packages:
                    pins = found.setdefault(import_name(name), [])
                    with suppress(InvalidSpecifier):
                        pins += [SpecifierSet(specifier, prereleases=True)] if specifier else []
    return found


def _reader_of(file: Path) -> Callable[[str], _Pins]:
    by_name = {"pyproject.toml": _pyproject, "Pipfile": _pipfile, "Pipfile.lock": _pipfile_lock}
    by_name["setup.py"] = _setup_script
    by_suffix = {".lock": _lock, ".toml": _lock, ".yml": _conda, ".yaml": _conda}
    return by_name.get(file.name) or by_suffix.get(file.suffix, _requirements)


def _requirements(text: str) -> _Pins:
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.split(r"(?:^|\s)(?:#|--)", line.strip())[0]
        if archive := _ARCHIVE.search(line):
            yield archive[1], f"=={archive[2]}"
            continue
        if repository := _REPOSITORY.search(line):
            yield repository[1], ""
            continue
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            yield from _conda_spec(line)  # `conda list --export` writes such files too
        else:
            yield _CONDA_NAMES.get(requirement.name, requirement.name), str(requirement.specifier)


def _listed(items: Any) -> _Pins:
    return _requirements("\n".join(item for item in items if isinstance(item, str)))


def _setup_script(text: str) -> _Pins:
    """It is not run, so each list counts: `install_requires` is often looked up in a table."""
    with suppress(SyntaxError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        lists = [
            node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.List | ast.Tuple)
        ]
        texts = [one.value for node in lists for one in node.elts if isinstance(one, ast.Constant)]
        return _listed(texts)
    return iter(())


def _pyproject(text: str) -> _Pins:
    document = parse_toml(text)
    project, poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
    yield from _listed(project.get("dependencies", ()))
    for groups in (project.get("optional-dependencies", {}), document.get("dependency-groups", {})):
        for group in groups.values():
            yield from _listed(group)
    for group in (poetry, *poetry.get("group", {}).values()):
        yield from _by_name(group.get("dependencies", {}))


def _pipfile(text: str) -> _Pins:
    return _by_name(parse_toml(text).get("packages", {}))


def _pipfile_lock(text: str) -> _Pins:
    return _by_name(json.loads(text).get("default", {}))


def _by_name(table: dict[str, Any]) -> _Pins:
    """Poetry's and Pipenv's form."""
    for name, value in table.items():
        for entry in value if isinstance(value, list) else [value]:
            written = entry.get("version", "") if isinstance(entry, dict) else entry
            for alternative in written.split("||"):
                yield name, _from_poetry(alternative.strip())


def _from_poetry(constraint: str) -> str:
    found = re.fullmatch(r"([~^]?) *(\d[\w.*+]*)", constraint)
    if found is None:
        return constraint
    operator, version = found.groups()
    parts = version.partition("+")[0].split(".")
    fixed = parts[: 2 if operator == "~" or parts[0] == "0" else 1]
    return f">={'.'.join(parts)},=={'.'.join(fixed)}.*" if operator else f"=={version}"


def _lock(text: str) -> _Pins:
    """Those of uv, Poetry and PDM, and `pylock.toml`."""
    # A lock file has megabytes of hashes, which the TOML parser needs most of a second for.
    entry = r'^\[\[packages?\]\]\s+name = "([^"]+)"\s+version = "([^"]+)"'
    for name, version in re.findall(entry, text, re.MULTILINE):
        yield name, f"=={version}"


def _conda(text: str) -> _Pins:
    import yaml

    with suppress(yaml.YAMLError):
        for item in yaml.safe_load(text).get("dependencies", ()):
            yield from (
                _listed(item.get("pip") or ()) if isinstance(item, dict) else _conda_spec(item)
            )


def _conda_spec(spec: str) -> _Pins:
    """Such as `pytorch::pytorch=1.12.1=py3.9_cuda11.3`, where `=1.12` is any 1.12."""
    if found := _CONDA_SPEC.match(spec):
        for versions in found[2].split("|"):
            loose = re.match(r"={0,2}(\d+(?:\.\d+)*)", versions)
            yield _CONDA_NAMES.get(found[1], found[1]), f"=={loose[1]}.*" if loose else versions
    else:
        yield _CONDA_NAMES.get(spec, spec), ""
