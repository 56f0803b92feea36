"""Builds the VS Code extension, with the server inside, and installs it."""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from _setup import ROOT, as_typed, run, say

EXTENSION = ROOT / "vscode-extension"
MINIMUM_NODE = 20


def find_npm() -> str:
    needed = f"building the extension needs Node.js {MINIMUM_NODE} or newer, with npm"
    node, npm = shutil.which("node"), shutil.which("npm")
    if node is None or npm is None:
        sys.exit(f"error: {needed}, and `{'npm' if node else 'node'}` is not on PATH")
    version = subprocess.run([node, "--version"], capture_output=True, text=True, check=True).stdout
    if int(version.lstrip("v").partition(".")[0]) < MINIMUM_NODE:
        sys.exit(f"error: {needed}, and this is {version.strip()}")
    return npm


def build() -> Path:
    npm = find_npm()
    run(npm, "ci", cwd=EXTENSION, failure="npm could not install the build tools")
    run(npm, "run", "package", cwd=EXTENSION, failure="the extension could not be built")
    [vsix] = EXTENSION.glob("*.vsix")
    return vsix


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--editor",
        default="code",
        metavar="COMMAND",
        help="the editor's command, such as code-insiders, codium or code-server (default: code)",
    )
    name = parser.parse_args().editor

    vsix = build()
    editor = shutil.which(name)
    if editor is None:
        sys.exit(
            f"error: built {as_typed(vsix)}, but found no command `{name}` to install it with.\n"
            'In VS Code, run "Extensions: Install from VSIX..." and pick that file. '
            "Or name your editor's command with --editor."
        )
    run(
        *(Path(editor).absolute(), "--install-extension", vsix, "--force"),
        failure=f"`{name}` could not install {vsix}",
    )
    say("Installed. Reload any open editor window, then open a Python file.")


if __name__ == "__main__":
    main()
