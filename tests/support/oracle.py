"""Runs scripts under real torch, each in a fork of one process that has already imported it."""

import multiprocessing
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

_SECONDS = 120
_context = multiprocessing.get_context("forkserver")
# The first optimizer imports `torch._dynamo`, which takes as long as torch itself.
_context.set_forkserver_preload(["torch", "torch._dynamo", "numpy"])


class Outcome(NamedTuple):
    status: int
    output: str  # standard output and standard error, as a terminal shows them

    @property
    def has_warning(self):
        return "Warning: " in self.output


def _hide_fake_gpu(frames):
    """Its frame would pass for the user's code."""
    while frames.tb_next:
        if frames.tb_next.tb_frame.f_globals.get("__name__") == "tests.support.fake_gpu":
            frames.tb_next = frames.tb_next.tb_next
        else:
            frames = frames.tb_next


def _run_as_main(script, log):
    import torch

    with open(log, "w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    os.chdir(script.parent)
    sys.path.insert(0, str(script.parent))
    sys.argv = [str(script)]
    multiprocessing.set_start_method(None, force=True)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if "# runs on a fake GPU" in script.read_text(encoding="utf-8"):
        from tests.support import fake_gpu

        fake_gpu.install()
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames.tb_next and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next
        _hide_fake_gpu(frames)
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)


def run_script(script: Path) -> Outcome:
    log = script.with_suffix(".output")
    process = _context.Process(target=_run_as_main, args=(script, log))
    process.start()
    process.join(_SECONDS)
    if process.is_alive():
        process.kill()
        process.join()
        raise TimeoutError(f"{script} hangs")
    return Outcome(process.exitcode, log.read_text(encoding="utf-8"))
