"""Runs each cell that comes as a line of JSON in IPython, and answers with its output."""

import contextlib
import io
import json
import sys

from IPython.core.interactiveshell import InteractiveShell


class Shell(InteractiveShell):
    error = None

    def _showtraceback(self, kind, value, lines):  # the hook that ipykernel uses
        self.error = {"name": kind.__name__, "message": str(value), "stack": "\n".join(lines)}


shell = Shell.instance()
for line in sys.stdin:
    shell.error = None
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        order = shell.run_cell(json.loads(line), store_history=True).execution_count
    reply = {"order": order, "stdout": stdout.getvalue(), "error": shell.error}
    print(json.dumps(reply), flush=True)
