"""Fuzzes the log reader or the repair of buffers with atheris (`pip install atheris`).

An input that fails is saved in the working directory. Mend the fault, and add the input to
tests/robustness/test_fuzz_findings.py.
"""

from __future__ import annotations

import argparse
import ast
import importlib
import io
import sys
import tempfile
from pathlib import Path

from _setup import ROOT

SEEDS = {
    "log": ["tests/crashes/logs/*", "rules/**/examples/*.log", "examples/*/*.log"],
    "buffer": ["examples/*/*.py", "tests/inference/programs/python/*.py"],
}
MAGICS = b"%%time\n!pip install x \\\n y\n%time a = f(b)\nc = !ls\nc?\n%run d\n\f%%bash\nls\n"


def read_log(data: bytes) -> None:
    from torchpit.evidence.crashes.reader import CrashReader, read_crashes

    for crash in read_crashes(io.BytesIO(data)):
        assert "\x1b" not in crash.message
        assert all(frame.code or not frame.columns for frame in crash.call_chain)
    text, whole, pieces = data.decode(errors="replace"), CrashReader(), CrashReader()
    cut = sum(data[:8]) % (len(text) + 1)
    in_pieces = pieces.feed(text[:cut]) + pieces.feed(text[cut:]) + pieces.finish()
    assert in_pieces == whole.feed(text) + whole.finish()


def parse_buffer(data: bytes) -> None:
    from torchpit.source.files import SourceFile
    from torchpit.source.notebooks import Cell, Notebook

    text = data.decode(errors="replace")
    notebook = Notebook(Cell(number, cell) for number, cell in enumerate(text.split("\f"), 1))
    for file in (SourceFile(Path(), text), SourceFile(Path(), notebook)):
        last = len(file.lines.lines)
        assert all(1 <= problem.line <= last for problem in file.parsed.problems)
        lines = [statement.lineno for statement in file.tree.body]
        assert lines == sorted(lines)
        for node in ast.walk(file.tree):
            if isinstance(node, ast.stmt):
                assert 1 <= node.lineno <= last


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to libFuzzer.")
    parser.add_argument("target", choices=SEEDS)
    parser.add_argument("--seconds", type=int, default=300)
    options, others = parser.parse_known_args()

    atheris = importlib.import_module("atheris")
    sys.path.insert(0, str(ROOT / "server"))
    with atheris.instrument_imports(include=["torchpit"]):
        for module in ("evidence.crashes.reader", "source.files", "source.magics"):
            importlib.import_module(f"torchpit.{module}")

    corpus = Path(tempfile.gettempdir(), f"torchpit-fuzz-{options.target}")
    corpus.mkdir(exist_ok=True)
    seeds = [path.read_bytes() for pattern in SEEDS[options.target] for path in ROOT.glob(pattern)]
    for number, seed in enumerate([*seeds, MAGICS]):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = [f"-max_total_time={options.seconds}", "-max_len=2000", "-timeout=20"]
    target = read_log if options.target == "log" else parse_buffer
    atheris.Setup([sys.argv[0], *limits, *others, str(corpus)], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
