"""The set-up scripts on a machine that lacks what they need."""

import os
import subprocess
import sys

from tests.packaging.shipped import ROOT


def test_installing_the_extension_without_node_says_what_is_missing(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/install_extension.py"],
        env=os.environ | {"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert done.stderr.strip() == (
        "error: building the extension needs Node.js 20 or newer, with npm, "
        "and `node` is not on PATH"
    )
