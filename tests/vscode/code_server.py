"""Real VS Code as a server on loopback, with a profile and a home folder of its own."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.tips.enabled": False,
    "workbench.enableExperiments": False,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": True,
    "extensions.autoUpdate": False,
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "telemetry.telemetryLevel": "off",
    "json.schemaDownload.enable": False,
    "git.enabled": False,
    "files.autoSave": "off",
    "editor.minimap.enabled": False,
    "editor.hover.above": False,  # screenshots then show the code that leads up to a finding
    "terminal.integrated.gpuAcceleration": "off",  # keeps the terminal's text in the DOM
    "terminal.integrated.enablePersistentSessions": False,
    "terminal.integrated.stickyScroll.enabled": False,
    "terminal.integrated.defaultProfile.linux": "bash",
}
FLAGS = [
    "--auth=none",
    "--disable-telemetry",
    "--disable-update-check",
    "--disable-workspace-trust",
    "--disable-getting-started-override",
    "--disable-proxy",
]
PROMPT = "project $"


class CodeServer:
    def __init__(self, program, home):
        self.home = home
        self.logs = home / "data/logs"
        self.command = [program, "--user-data-dir", home / "data", "--extensions-dir", home / "ext"]
        # conda-forge's launcher runs the first `node` on PATH, which must be its own.
        self._own_programs = program.parent
        self.search_path = [Path(sys.base_prefix, "bin"), Path("/usr/bin"), Path("/bin")]
        (home / "data/User").mkdir(parents=True)
        (home / "data/User/settings.json").write_text(json.dumps(SETTINGS))
        # In the terminal, `python` is the one that runs the tests, so it has torch.
        (home / ".bashrc").write_text(
            f'[[ $- == *i* ]] && PATH="{Path(sys.executable).parent}:$PATH"\nPS1="{PROMPT} "\n'
        )

    def install(self, vsix):
        command = [*self.command, "--install-extension", vsix]
        subprocess.run(command, env=self._environment(), check=True, timeout=180)

    def extension_log(self):
        return "".join(log.read_text() for log in self.logs.rglob("torchpit.log"))

    @contextlib.contextmanager
    def running(self):
        """Yields the workbench's address."""
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        process = subprocess.Popen(
            [*self.command, f"--bind-addr={address}", *FLAGS],
            env=self._environment(),
            start_new_session=True,
        )
        try:
            _wait_until_healthy(f"http://{address}", process)
            yield f"http://{address}"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            process.wait(30)

    def _environment(self):
        path = os.pathsep.join(map(str, [self._own_programs, *self.search_path]))
        # VS Code takes the extensions' PATH from a login shell.
        (self.home / ".profile").write_text(f'PATH="{path}"\n')
        return {
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "PATH": path,
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "EXTENSIONS_GALLERY": "{}",
        }


def _wait_until_healthy(url, process):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 120
    while True:
        try:
            direct.open(f"{url}/healthz", timeout=5).close()
            return
        except OSError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.3)
