"""Each layer imports only the layers above it, and each library is used in one place."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from torchpit.rulekit.catalogue import all_rules

ROOT = Path(__file__).parent.parent
SERVER, RULES = ROOT / "server" / "torchpit", ROOT / "rules" / "torchpit_rules"
LAYERS = [
    "source",
    "facts",
    "engine",
    "models",
    "interpreter",
    "evidence",
    "query",
    "edits",
    "rulekit",
    "assists",
    "project",
    "check",
    "lsp",
    "cli",
    "__main__",
]
ONLY_USERS = {
    "tomli": ["source"],
    "tomllib": ["source"],
    "charset_normalizer": ["source"],
    "packaging": ["evidence"],
    "yaml": ["evidence"],
    "platformdirs": ["evidence", "project"],
    "libcst": ["edits"],
    "pygls": ["lsp"],
    "lsprotocol": ["lsp"],
    "torchpit_rules": ["rulekit", "project"],
}
NETWORK = {"socket", "http", "ssl", "urllib.request"}
SERVER_FILES = [path for path in sorted(SERVER.rglob("*.py")) if path != SERVER / "__init__.py"]
RULE_FILES = [path for path in sorted(RULES.rglob("*.py")) if "examples" not in path.parts]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(path):
    return path.relative_to(SERVER).parts[0].removesuffix(".py")


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_what_it_may(layer):
    files = [path for path in SERVER_FILES if layer_of(path) == layer]
    assert files
    allowed = [*LAYERS[: LAYERS.index(layer) + 1], "__version__"]
    for path in files:
        for name in imports_of(path):
            package, _, rest = name.partition(".")
            if package == "torchpit":
                assert rest.partition(".")[0] in allowed, f"{path} imports {name}"
            elif package in sys.stdlib_module_names:
                assert not any(f"{name}.".startswith(f"{n}.") for n in NETWORK), f"{path}: {name}"
            else:
                assert layer in ONLY_USERS.get(package, ()), f"{path} imports {name}"


def test_every_module_is_in_a_layer():
    assert {layer_of(path) for path in SERVER_FILES} == set(LAYERS)


def test_rules_import_only_the_rule_kit_and_no_syntax():
    for path in RULE_FILES:
        for name in imports_of(path):
            package = name.partition(".")[0]
            is_plain = package in sys.stdlib_module_names and package != "ast"
            is_own = name.startswith(f"torchpit_rules.{path.relative_to(RULES).parts[0]}.")
            is_api = name.rpartition(".")[0] in ("torchpit.query", "torchpit.rulekit")
            assert is_plain or is_own or is_api, f"{path}: {name}"


def test_the_engine_knows_no_rule_by_name():
    names = [entry.name for entry in all_rules()]
    for path in SERVER_FILES:
        constants = (
            n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.Constant)
        )
        assert not [node.value for node in constants if node.value in names], path


def test_a_check_loads_neither_torch_nor_the_slow_libraries():
    bad = RULES / "shapes" / "view_non_contiguous" / "examples" / "bad.py"
    code = (
        "import sys; from torchpit.cli.main import main;"
        f"sys.argv = ['torchpit', 'check', '--output-format', 'concise', {str(bad)!r}]; main();"
        "print({'torch', 'numpy', 'libcst', 'pygls'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "view-non-contiguous" in done.stdout
    assert done.stdout.endswith("set()\n")
