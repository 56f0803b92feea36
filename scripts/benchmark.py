"""Measures the command line beside `ast.parse` and other checkers, in one run. Needs Linux."""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

TORCHPIT = [sys.executable, "-m", "torchpit"]
CHECK = [*TORCHPIT, "check", "--output-format", "concise"]
PARSE = (
    "import ast, pathlib\nfor path in pathlib.Path().rglob('*.py'): ast.parse(path.read_bytes())"
)
PEERS = {
    "Pyrefly": ["pyrefly", "check", "--preset", "default", "."],
    "torch-preflight": ["torch-preflight", "check", "."],
    "TorchFix": ["torchfix", "."],
}
PROGRESS = "\rEpoch 3:  42%|████▏     | {0}/50000 [01:07<01:33, 312.44it/s, loss=0.{0}]"
CRASH = """
Traceback (most recent call last):
  File "train.py", line 9, in <module>
    loss = model(x)
RuntimeError: mat1 and mat2 shapes cannot be multiplied (32x576 and 400x10)
"""
LAYER = """
class Net{0}(torch.nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.up, self.down = torch.nn.Linear(width, 256), torch.nn.Linear(256, width)

    def forward(self, x):
        return x + self.down(self.up(x).relu())
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Bench:
    def __init__(self, scratch: Path, runs: int) -> None:
        self.scratch, self.runs = scratch, runs
        self._environment = os.environ | {"TORCHPIT_CACHE_DIR": str(scratch / "cache")}
        self._environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an install compiles it

    def once(self, command: Sequence[str], folder: Path) -> Cost:
        with tempfile.TemporaryFile() as output:
            start = time.perf_counter()
            process = subprocess.Popen(
                command, cwd=folder, env=self._environment, stdout=output, stderr=output
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode not in (0, 1):
                output.seek(0)
                sys.exit(f"error: {' '.join(command)} failed:\n{output.read()[-2000:].decode()}")
        return Cost(seconds, usage.ru_maxrss / 1024)

    def median(
        self, command: Sequence[str], folder: Path, before: Callable[[], object] = lambda: None
    ) -> Cost:
        costs = []
        for _ in range(self.runs):
            before()
            costs.append(self.once(command, folder))
        return Cost(*map(statistics.median, zip(*costs, strict=True)))


def row(work: str, target: str, result: str) -> None:
    print(f"| {work} | {target} | {result} |", flush=True)


def measure_project(bench: Bench, original: Path) -> None:
    timm = shutil.copytree(original, bench.scratch / "timm")
    parse = bench.median([sys.executable, "-c", PARSE], timm).seconds
    row("`ast.parse` of timm, one core", "", f"{parse:.1f} s")

    def show(work: str, target: str, cost: Cost) -> None:
        row(work, target, f"{cost.seconds:.1f} s, {cost.seconds / parse:.2f}×")

    def changing(name: str) -> Callable[[], object]:
        path = timm / "timm" / name
        return lambda: path.write_bytes(path.read_bytes() + b"\nedited = 1\n")

    show("`check` of timm, no cache", "6×", bench.median([*CHECK, "--no-cache"], timm))
    bench.once(CHECK, timm)
    show("with a warm cache", "0.5×", bench.median(CHECK, timm))
    for name in ("models/densenet.py", "models/resnet.py", "layers/mlp.py"):
        show(f"after a change to `{name}`", "0.5×", bench.median(CHECK, timm, changing(name)))
    for name, (program, *arguments) in PEERS.items():
        if found := shutil.which(program):
            show(name, "", bench.once([os.path.abspath(found), *arguments], timm))
        else:
            row(name, "", "not installed")


def measure_files(bench: Bench, corpus: Path) -> None:
    for project, name in (("nanoGPT", "model.py"), ("nanoGPT", "train.py"), ("yolov5", "train.py")):
        lines = (corpus / project / name).read_bytes().count(b"\n")
        cost = bench.median([*CHECK, "--no-cache", name], corpus / project)
        target = "300 ms" if lines < 400 else ""
        row(f"`check` of {project}'s `{name}` ({lines} lines)", target, f"{cost.seconds:.2f} s")


def write_log(folder: Path, megabytes: int) -> list[str]:
    epoch = ("".join(map(PROGRESS.format, range(10_000, 22_000))) + "\n").encode()
    with (folder / "train.log").open("wb") as log:
        while log.tell() < megabytes * 10**6:
            log.write(epoch)
        log.write(CRASH.encode())
    return [*TORCHPIT, "explain", "--output-format", "concise", "train.log"]


def write_modules(folder: Path, files: int, classes: int) -> list[str]:
    for index in range(files):
        text = "import torch\n" + "".join(map(LAYER.format, range(classes)))
        (folder / f"net{index}.py").write_text(text, encoding="utf-8")
    return [*CHECK, "--no-cache"]


def write_tracebacks(folder: Path, count: int) -> list[str]:
    """Each from a script of its own on another machine, in a project of 500 files."""
    write_modules(folder, 500, 0)
    crashes = (CRASH.replace("train.py", f"/job/train{index}.py") for index in range(count))
    (folder / "train.log").write_text("".join(crashes), encoding="utf-8")
    return [*TORCHPIT, "explain", "--output-format", "concise", "train.log"]


def measure_growth(bench: Bench) -> None:
    inputs: dict[str, Callable[[Path, int], list[str]]] = {
        "files (100 to 1,000)": lambda folder, times: write_modules(folder, 100 * times, 5),
        "lines (800 to 8,000)": lambda folder, times: write_modules(folder, 1, 100 * times),
        "tracebacks (2,000 to 20,000)": lambda folder, times: write_tracebacks(
            folder, 2000 * times
        ),
        "log (10 to 100 MB)": lambda folder, times: write_log(folder, 10 * times),
    }
    for name, write in inputs.items():
        folders = [Path(tempfile.mkdtemp(dir=bench.scratch)) for _ in range(2)]
        small, large = (bench.median(write(f, n), f) for f, n in zip(folders, (1, 10), strict=True))
        row(f"ten times the {name}", "12 times", f"{large.seconds / small.seconds:.1f} times")
    result = f"{large.seconds:.1f} s, {large.megabytes:.0f} MB"
    row("`explain` on 100 MB of progress bars", "5 s, 150 MB", result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpus", type=Path, help="a folder with timm, nanoGPT and yolov5, as in corpus.toml"
    )
    parser.add_argument(
        "--peers", type=Path, metavar="DIR", help="where the other checkers are (default: on PATH)"
    )
    parser.add_argument("--runs", type=int, default=3, help="of which it takes the median")
    options = parser.parse_args()
    for name in ("timm/timm", "nanoGPT", "yolov5"):
        if not (options.corpus / name).is_dir():
            parser.error(f"there is no {options.corpus / name}")

    if options.peers:  # Pyrefly looks for its shape stubs in the first Python on PATH
        os.environ["PATH"] = f"{options.peers.absolute()}{os.pathsep}{os.environ['PATH']}"

    print("| work | target | result |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), max(options.runs, 1))
        measure_files(bench, options.corpus)
        measure_growth(bench)
        measure_project(bench, options.corpus / "timm")


if __name__ == "__main__":
    main()
