import io
import os
import subprocess
import sys

import pytest

from torchpit.cli.main import main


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


@pytest.fixture
def command(tmp_path, monkeypatch, capfdbinary):
    """The same within this process, which is much quicker. `raw` is the output as bytes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["torchpit", *arguments])
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        capfdbinary.readouterr()
        status = main()
        out, err = capfdbinary.readouterr()
        done = subprocess.CompletedProcess(
            arguments, status, out.decode(errors="replace"), err.decode()
        )
        done.raw = out
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return done

    return run
