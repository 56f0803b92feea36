"""Measures the language server's latency and memory, against its real process. Needs Linux."""

from __future__ import annotations

import argparse
import ast
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count, cycle
from pathlib import Path

from _wire import Wire, place

# Added to each file, so that there is a finding to publish, to hover over and to fix.
BUG = "\nimport torch\nflat = torch.ones(2, 3).t().view(6)\n"
BUG_COLUMN = 29
TRACEBACK = """\
Traceback (most recent call last):
  File "{path}", line {line}, in forward
    {code}
RuntimeError: mat1 and mat2 shapes cannot be multiplied (32x{size} and 400x10)
"""
PARTS = ("start", "edits", "requests", "memory", "idle")
BURSTS = 40  # of the edits for the memory figure; the last edit of each is analysed in full


class Session:
    """One file open in a server of its own."""

    def __init__(self, wire: Wire, root: Path, path: Path) -> None:
        self.wire, self.path = wire, path
        self.text = path.read_text(encoding="utf-8") + BUG
        self.bug = place(path, self.text.count("\n") - 1, BUG_COLUMN)
        self._edits = count()
        wire.start(root)
        if not wire.diagnostics(wire.open(path, self.text)):
            raise SystemExit(f"error: the server found nothing in {path}")

    def edit(self) -> int:
        """Changes code, and never gives the same text twice, so that no cache can answer."""
        return self.wire.change(self.path, f"{self.text}edit = {next(self._edits)}\n")

    def edit_and_wait(self) -> None:
        self.wire.diagnostics(self.edit())

    def wait_until_idle(self) -> None:
        self.wire.settle()
        before = -1.0
        while before != (before := self.processor_seconds()):
            time.sleep(0.1)

    def processor_seconds(self) -> float:
        fields = self._status("stat").rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, kind: str = "VmRSS") -> float:
        return int(self._status("status").split(f"{kind}:")[1].split()[0]) / 1024

    def _status(self, name: str) -> str:
        return Path(f"/proc/{self.wire.process.pid}/{name}").read_text()


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def show(name: str, target: str, samples: list[float], more: str = "") -> None:
    median, worst = 1000 * statistics.median(samples), 1000 * max(samples)
    print(f"| {name} | {target} | {median:.0f} ms, at worst {worst:.0f}{more} |", flush=True)


def measure_start(root: Path, path: Path, runs: int) -> None:
    samples, costs = [], []
    for _ in range(runs):
        start = time.perf_counter()
        with Wire() as wire:
            session = Session(wire, root, path)
            samples.append(time.perf_counter() - start)
            costs.append(session.processor_seconds())
    cost = f"; {1000 * statistics.median(costs):.0f} ms of CPU"
    show(f"start to first diagnostics, {path.name}", "1 s", samples, cost)


def measure_edits(session: Session, runs: int) -> None:
    idle, busy = [], []
    for _ in range(runs):
        session.wait_until_idle()
        idle.append(seconds(session.edit_and_wait))
        session.wire.settle()  # the worst moment: the server now tidies up
        busy.append(seconds(session.edit_and_wait))
    lines = session.text.count("\n") - BUG.count("\n")
    # A measure of how quick the machine is just now.
    parse = statistics.median(seconds(lambda: ast.parse(session.text)) for _ in range(runs))
    first = f"edit to diagnostics, {session.path.name} ({lines:,} lines)"
    for name, samples in ((first, idle), ("the same, just as an analysis ends", busy)):
        ratio = statistics.median(samples) / parse
        show(name, "300 ms", samples, f"; {ratio:.0f}× `ast.parse` of the file")


def measure_requests(session: Session, runs: int) -> None:
    """While the large file is analysed. Its own fixes would be stale, so another's are resolved."""
    wire, other = session.wire, session.path.with_name("not_on_disk.py")
    wire.open(other, BUG)
    wire.settle()
    requests = {
        "hover": ("textDocument/hover", session.bug),
        "code actions": ("textDocument/codeAction", place(other, 2, BUG_COLUMN)),
    }
    for name, (method, params) in requests.items():
        samples = []
        for _ in range(runs):
            session.edit()
            for _ in range(8):
                time.sleep(0.025)
                start = time.perf_counter()
                if not wire.request(method, params).get("result"):
                    raise SystemExit(f"error: {name} gave nothing")
                samples.append(time.perf_counter() - start)
        show(f"{name} during an analysis of {session.path.name}", "50 ms", samples)


def tracebacks(session: Session) -> Iterator[str]:
    lines = enumerate(map(str.strip, session.text.split("\n")), 1)
    calls = [(line, code) for line, code in lines if re.fullmatch(r"x = self\.\w+\(x\)", code)]
    for size, (line, code) in enumerate(cycle(calls), 500):
        yield TRACEBACK.format(path=session.path, line=line, code=code, size=size)


def measure_memory(session: Session, bursts: int) -> None:
    crashes, sizes = tracebacks(session), []
    edits_each, crashes_each = 5000 // BURSTS, 1000 // BURSTS
    for _ in range(bursts):
        for _ in range(edits_each):
            session.edit()
        for _ in range(crashes_each):
            session.wire.notify("torchpit/terminalOutput", {"text": next(crashes), "done": True})
        session.wire.settle()
        sizes.append(session.megabytes())
    half = len(sizes) // 2
    print(
        f"| memory after {bursts * edits_each:,} edits and {bursts * crashes_each:,} crashes"
        f" | 300 MB, not growing | {sizes[-1]:.0f} MB; at most {max(sizes[:half]):.0f} in the first"
        f" half and {max(sizes[half:]):.0f} in the second; peak {session.megabytes('VmHWM'):.0f} |"
    )


def measure_idling(folders: int, files_in_each: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, Wire() as wire:
        root = Path(scratch)
        for number in range(folders):
            (folder := root / "data" / str(number)).mkdir(parents=True)
            for file in range(files_in_each):
                (folder / f"{file}.png").touch()
        (root / "torchpit.toml").write_text('log-files = ["**/*.log"]', encoding="utf-8")
        (root / "train.py").touch()
        session = Session(wire, root, root / "train.py")
        time.sleep(10)  # the first search lists every folder
        before = session.processor_seconds()
        time.sleep(30)
        share = (session.processor_seconds() - before) / 30
    tree = f"{folders * files_in_each:,} files in {folders:,} folders"
    print(f"| idle, with `**/*.log` over {tree} | | {share:.1%} of a core |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpus", type=Path, help="a folder with copies of nanoGPT and timm, as in corpus.toml"
    )
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=["edits"], help="default: only edits"
    )
    parser.add_argument("--quick", action="store_true", help="fewer runs, and fewer edits")
    options = parser.parse_args()
    small, large = (options.corpus.absolute() / name for name in ("nanoGPT", "timm"))
    model, script, resnet = small / "model.py", small / "train.py", large / "timm/models/resnet.py"
    deit = resnet.with_name("deit.py")  # most of its work is an import
    for path in (model, script, resnet, deit):
        if not path.is_file():
            parser.error(f"there is no {path}")
    runs = 3 if options.quick else 11

    print("| work | target | median |\n| --- | --- | --- |")
    if "start" in options.parts:
        measure_start(small, model, runs)
    if "edits" in options.parts:
        for root, path in ((small, script), (large, resnet), (large, deit)):
            with Wire() as wire:
                measure_edits(Session(wire, root, path), runs)
    if "requests" in options.parts:
        with Wire() as wire:
            measure_requests(Session(wire, large, resnet), runs)
    if "memory" in options.parts:
        with Wire() as wire:
            measure_memory(Session(wire, large, resnet), 4 if options.quick else BURSTS)
    if "idle" in options.parts:
        measure_idling(500, 100)


if __name__ == "__main__":
    main()
