"""Real Neovim, headless, with the set-up that the manual gives."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.programs import HIDDEN_VIEW, VIEW, write

pytestmark = pytest.mark.neovim
ROOT = Path(__file__).parents[2]
HELPERS = """
function wait_for(condition)
  assert(vim.wait(120000, condition, 20), 'timed out')
end

function the_diagnostic()
  wait_for(function() return #vim.diagnostic.get(0) == 1 end)
  local found = vim.diagnostic.get(0)[1]
  local marked = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})
  vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
  io.stdout:write(found.code, ' ', found.user_data.lsp.data.origin, ' ', marked[1], '\\n')
end

function save_when_mended()
  wait_for(function() return #vim.diagnostic.get(0) == 0 end)
  vim.cmd.write()
end

function apply_the_preferred_fix()
  vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
end

vim.cmd.edit('train.py')
"""


@pytest.fixture
def neovim(tmp_path, tmp_path_factory):
    """Runs Lua with `train.py` open, and gives what it printed."""
    path = os.pathsep.join([str(ROOT / ".tools/nvim/bin"), os.environ["PATH"]])
    program = shutil.which("nvim", path=path)
    assert program, "there is no `nvim`; `.ci/run` installs it"
    home = tmp_path_factory.mktemp("home")
    environment = {name: value for name, value in os.environ.items() if name[:4] != "XDG_"}
    environment |= {"HOME": str(home), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{path}"}
    [set_up] = re.findall(r"```lua\n(.*?)```", (ROOT / "docs/editors.md").read_text("utf-8"), re.S)
    (tmp_path / "pyproject.toml").touch()

    def run(steps):
        (home / "steps.lua").write_text(set_up + HELPERS + steps, encoding="utf-8")
        command = [program, "--clean", "--headless", "-n", "-l", home / "steps.lua"]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("mend", ["apply_the_preferred_fix()", "vim.cmd.TorchpitFixAll()"])
def test_a_diagnostic_and_its_fix(neovim, tmp_path, mend):
    text = VIEW.replace("flat =", "flat = 'é🔥',")
    write(tmp_path, train=text)
    printed = neovim(f"the_diagnostic() {mend} save_when_mended()")
    assert printed == "view-non-contiguous source y.view(6)\n"
    assert (tmp_path / "train.py").read_text("utf-8") == text.replace("y.v", "y.contiguous().v")


def test_a_crash_from_torchpit_run(neovim, tmp_path):
    write(tmp_path, train=HIDDEN_VIEW)
    printed = neovim("""
        wait_for(function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)
        assert(vim.system({ 'torchpit', 'run', '--', 'python', 'train.py' }):wait().code == 1)
        the_diagnostic() apply_the_preferred_fix() save_when_mended()
    """)
    assert printed == "view-non-contiguous traceback y.view(6)\n"
    assert "y.contiguous().view(6)" in (tmp_path / "train.py").read_text()
