"""Measures how much the analysis knows of working programs, by running them under real torch.

    python -m tests.measure_inference FOLDER...

Each folder holds a `main.py` and its modules. An assignment counts if it gave a tensor to a name
whenever it ran. It is known if `torchpit shapes` gives its rank.
"""

import importlib.machinery
import multiprocessing
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import torch

from tests.support.reality import contradictions, real_facts, with_recording
from torchpit.check.shapes import FileShapes
from torchpit.check.tracing import TraceCache, Tracer
from torchpit.facts.shapes import settled
from torchpit.source.snapshot import Snapshot


def tensors_assigned(folder):
    seen = defaultdict(set)

    def record(file, line, name, value):
        seen[Path(file), line, name].add(
            real_facts(value) if isinstance(value, torch.Tensor) else None
        )

    loader, get_code = (
        importlib.machinery.SourceFileLoader,
        importlib.machinery.SourceFileLoader.get_code,
    )
    loader.get_code = lambda self, name: (
        with_recording(Path(self.path).read_bytes(), self.path)
        if Path(self.path).is_relative_to(folder)
        else get_code(self, name)
    )
    sys.modules["builtins"]._record_ = record
    sys.path.insert(0, str(folder))
    sys.argv = ["main.py"]
    os.chdir(folder)
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = str(folder / "main.py")
    with open(os.devnull, "w") as null, redirect_stdout(null), redirect_stderr(null):
        exec(with_recording(Path(main.__file__).read_bytes(), main.__file__), vars(main))
    return {place: facts for place, facts in seen.items() if None not in facts}


def measure(original, results):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(
            shutil.copytree(original, Path(scratch, "project"), copy_function=shutil.copyfile)
        )
        tracer = Tracer(Snapshot([folder]), cache=TraceCache())
        claims = {
            (path, target.line, target.text): facts
            for path in tracer.snapshot.python_files
            for target, facts, _ in FileShapes(tracer, path).assignments()
        }
        assigned = tensors_assigned(folder)
        known, wrong = 0, 0
        for place, reals in sorted(assigned.items()):
            path, line, name = place
            facts = claims.get(place)
            where = f"{original / path.relative_to(folder)}:{line}: `{name}`"
            if facts is not None and isinstance(settled(facts.shape), tuple):
                known += 1
            else:
                print(f"{where} has no known rank")
            problems = {p for real in reals for p in contradictions(facts, real)} if facts else ()
            wrong += bool(problems)
            for problem in problems:
                print(f"{where} WRONG: {problem}")
        print(*tracer.failures, end="", flush=True)
        results.put((len(assigned), known, wrong))


def main():
    importlib.import_module("torch._dynamo")  # once here, not in each fork

    torch.set_num_threads(1)
    context = multiprocessing.get_context("fork")
    results, totals = context.SimpleQueue(), [0, 0, 0]
    for folder in sys.argv[1:]:
        process = context.Process(target=measure, args=(Path(folder), results))
        process.start()
        process.join()
        if results.empty():
            print(f"{folder} did not run, and is left out", flush=True)
        else:
            totals = [a + b for a, b in zip(totals, results.get(), strict=True)]
    assigned, known, wrong = totals
    print(
        f"rank known for {known} of {assigned} ({known / assigned:.1%}); {wrong} with a wrong fact"
    )


if __name__ == "__main__":
    main()
