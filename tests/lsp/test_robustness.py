"""The server under a client that errs, hurries or dies, spoken to byte by byte."""

import os
import random
import subprocess
import sys

import pytest

from scripts._wire import Wire, place
from tests.cli.programs import LOAD, VIEW, write

HOVER, ACTIONS = "textDocument/hover", "textDocument/codeAction"
# Lets a test hold the analysis still, and break a rule, inside the real server process.
MEDDLING = """\
import os, time
from torchpit.rulekit.catalogue import rule_named

def meddle(event, context):
    text = context.trace.file.text
    if "# throw" in text:
        print("stray output")
        raise ZeroDivisionError
    if "# hold" in text:
        open(os.environ["HELD"], "w").close()
        while os.path.exists(os.environ["HELD"]):
            time.sleep(0.01)

handlers = rule_named("view-non-contiguous").rule.handlers
handlers[:0] = [(kind, meddle) for kind, _ in handlers[:1]]
"""


@pytest.fixture
def wire(server_environment, tmp_path, tmp_path_factory):
    hooks = tmp_path_factory.mktemp("hooks")
    write(hooks, sitecustomize=MEDDLING)
    paths = os.pathsep.join([str(hooks), os.environ.get("PYTHONPATH", "")])
    with Wire({**server_environment, "PYTHONPATH": paths, "HELD": str(hooks / "held")}) as wire:
        wire.held = hooks / "held"
        yield wire


def test_malformed_messages_are_refused_and_the_server_goes_on(wire, tmp_path):
    script = tmp_path / "train.py"
    assert wire.request(HOVER, place(script, 0, 0))["error"]["code"] == -32002
    wire.start(tmp_path)
    for body, code in [
        (b"", -32700),
        (b'{"jsonrpc": ', -32700),
        (b"[" * 100_000, -32700),
        (b"[1]", -32600),
        (b'{"id": 1, "method": "shutdown"}', -32600),
        (b'{"jsonrpc": "2.0", "id": "a", "method": "textDocument/hover"}', -32602),
        (b'{"jsonrpc": "2.0", "id": "b", "method": "no/such"}', -32601),
    ]:
        wire.send(body)
        assert wire.wait_for(lambda message: "error" in message)["error"]["code"] == code
    assert wire.request(HOVER, place(script, -1, 0))["error"]["code"] == -32602
    assert "error" in wire.request(
        "workspace/executeCommand", {"command": "torchpit.applyCrashFix"}
    )

    wire.write(b"noise\r\n\r\ncontent-length: 2\r\n\r\n{} and the rest")
    wire.send(b'{"jsonrpc": "2.0", "id": 99, "result": null}')
    wire.notify("textDocument/didOpen", {"textDocument": {"uri": 3}})
    wire.notify("$/cancelRequest", {})
    wire.change(tmp_path / "never opened.py", VIEW)
    wire.notify("textDocument/didClose", place(tmp_path / "never opened.py", 0, 0))
    wire.open(tmp_path / "odd.py", "'\ud800\0'")
    assert len(wire.diagnostics(wire.open(script, VIEW))) == 1


def test_requests_for_closed_and_deleted_files_find_nothing(wire, tmp_path):
    write(tmp_path, train=VIEW)
    script = tmp_path / "train.py"
    wire.start(tmp_path)
    wire.diagnostics(wire.open(script, VIEW))
    script.unlink()
    assert wire.request(HOVER, place(script, 4, 9))["result"]
    wire.notify("textDocument/didClose", place(script, 0, 0))
    for method in (HOVER, ACTIONS, "textDocument/inlayHint"):
        assert not wire.request(method, place(script, 4, 9))["result"]


def test_a_rule_that_throws_is_logged_and_costs_no_other_finding(wire, tmp_path):
    wire.start(tmp_path)
    version = wire.open(tmp_path / "train.py", LOAD + VIEW + "# throw")
    assert len(wire.diagnostics(version)) == 2
    logged = wire.wait_for(lambda message: message.get("method") == "window/logMessage")
    assert "ZeroDivisionError" in logged["params"]["message"]


def test_requests_do_not_wait_for_the_analysis_and_get_no_stale_fix(wire, tmp_path):
    edited, other = tmp_path / "edited.py", tmp_path / "other.py"
    wire.start(tmp_path)
    wire.open(other, VIEW)
    wire.open(edited, VIEW)
    wire.settle()
    version = wire.change(edited, "# hold\n" + VIEW)
    while not wire.held.exists():
        wire.request(HOVER, place(edited, 0, 0))

    assert "contiguous" in wire.request(HOVER, place(edited, 5, 9))["result"]["contents"]["value"]
    assert "[3, 2]" in wire.request(HOVER, place(edited, 4, 0))["result"]["contents"]["value"]
    assert wire.request(ACTIONS, place(edited, 5, 9))["result"] == []
    assert len(wire.request(ACTIONS, place(other, 4, 9))["result"]) == 3

    wire.held.unlink()
    wire.diagnostics(version)
    assert len(wire.request(ACTIONS, place(edited, 5, 9))["result"]) == 3


def test_in_a_storm_each_request_has_one_answer_and_each_diagnostic_fits_its_version(
    wire, tmp_path
):
    script, chance = tmp_path / "train.py", random.Random(0)
    wire.start(tmp_path)
    wire.diagnostics(wire.open(script, VIEW))
    line_in, unanswered, published = {}, set(), []

    def take(message):
        if message.get("method") == "textDocument/publishDiagnostics":
            published.append(version := message["params"]["version"])
            [diagnostic] = message["params"]["diagnostics"]
            assert diagnostic["range"]["start"]["line"] == line_in[version]
        else:
            assert message.get("error", {"code": -32800})["code"] == -32800, message
            unanswered.remove(message["id"])
        return not unanswered and published[-1:] == [max(line_in)]

    for _ in range(500):
        line = chance.randrange(4, 40)
        line_in[wire.change(script, "\n" * (line - 4) + VIEW)] = line
        method = chance.choice([HOVER, ACTIONS, "textDocument/inlayHint"])
        unanswered.add(request := wire.ask(method, place(script, line, 9)))
        if chance.random() < 0.5:
            wire.notify("$/cancelRequest", {"id": request})
        if chance.random() < 0.3:
            wire.notify("textDocument/didSave", place(script, 0, 0))
        if chance.random() < 0.02:
            wire.wait_for(take)
    if unanswered:
        wire.wait_for(take)
    assert published == sorted(set(published))


def test_a_request_after_shutdown_is_refused(wire, tmp_path):
    wire.start(tmp_path)
    assert wire.request("shutdown", None)["result"] is None
    for method in (HOVER, "torchpit/rules", "shutdown"):
        assert wire.request(method, place(tmp_path / "a.py", 0, 0))["error"]["code"] == -32600
    wire.notify("exit", None)
    assert wire.process.wait(90) == 0


@pytest.mark.parametrize("end", ["input closes", "client dies", "exit", "shutdown and exit"])
def test_the_server_ends_with_its_client(wire, tmp_path, end):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as client:
        wire.start(tmp_path, client.pid)
        wire.open(tmp_path / "train.py", VIEW * 300)
        if end == "input closes":
            wire.process.stdin.close()
        if end == "client dies":
            client.communicate(b"\n")
        if "shutdown" in end:
            wire.request("shutdown", None)
        if "exit" in end:
            wire.notify("exit", None)
        assert wire.process.wait(90) == (0 if "shutdown" in end else 1)
        client.kill()
