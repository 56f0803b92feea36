import os
import subprocess
import sys

import pytest


@pytest.fixture
def torchpit(tmp_path):
    """Runs the real command in `tmp_path`."""

    def run(*arguments, stdin="", stdout=subprocess.PIPE, cwd=tmp_path, **environment):
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        done = subprocess.run(
            [sys.executable, "-m", "torchpit", *arguments],
            input=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            cwd=cwd,
            env={**inherited, "PYTHONIOENCODING": "utf-8", "TERM": "xterm", **environment},
            encoding="utf-8",
            timeout=120,
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return done

    return run
