import json

import pytest

from tests.cli.programs import HELPER, USES_HELPER, VIEW, contiguous, crash_log, write, write_tree
from tests.support.notebooks import notebook_json

pytestmark = pytest.mark.windows


@pytest.fixture
def torchpit(windows, project):
    def run(*arguments, stdin=b""):
        done = windows.run(*windows.torchpit, *arguments, cwd=project, stdin=stdin)
        assert b"Traceback (most recent call last)" not in done.stderr, done.stderr
        return done

    return run


def places(done):
    return [(found["file"], found["line"]) for found in json.loads(done.stdout)]


def test_check_with_workers_settings_and_the_cache(torchpit, windows, project):
    many = {f"runs/v{number:02}.py": VIEW for number in range(30)}
    left_out = {"build/a.py": VIEW, "old/deep/a.py": VIEW, ".gitignore": "/build/\r\n"}
    settings = {"torchpit.toml": 'exclude = ["old/**"]\r\n'}
    write_tree(project, many | left_out | settings | {"模型.ipynb": notebook_json(VIEW)})
    write(project, helper=HELPER, main=USES_HELPER)
    expected = [("helper.py", 2), *((n.replace("/", "\\"), 5) for n in many), ("模型.ipynb", 5)]
    for _ in range(2):
        done = torchpit("check", "--output-format", "json")
        assert (done.returncode, places(done)) == (1, expected)
    assert list(windows.prefix.glob("drive_c/users/*/AppData/Local/torchpit/**/outcomes/*"))


def test_text_and_ci_formats_survive_the_code_page(torchpit, project):
    write_tree(project, {"nets/a b.py": VIEW.replace("(6)", "(6)  # ✓ 名")})
    assert rb"y.view(6)  # \u2713" in torchpit("check").stdout
    assert b"file=nets/a b.py," in torchpit("check", "--output-format", "github").stdout
    [result] = json.loads(torchpit("check", "--output-format", "sarif").stdout)["runs"][0][
        "results"
    ]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "nets/a%20b.py"


def test_a_fix_keeps_the_other_bytes(torchpit, project):
    program = VIEW.replace("(6)", "(6)  # é")
    saved = {
        "crlf.py": lambda text: text.replace("\n", "\r\n").encode(),
        "lf.py": lambda text: text.encode("utf-8-sig"),
        "latin.py": lambda text: f"# coding: cp1252\n{text}".encode("cp1252"),
    }
    write_tree(project, {name: save(program) for name, save in saved.items()})
    assert torchpit("check", "--fix").returncode == 0
    assert {path.name: path.read_bytes() for path in project.iterdir()} == {
        name: save(contiguous(program)) for name, save in saved.items()
    }
    piped = torchpit("check", "-", "--fix", stdin=saved["crlf.py"](program))
    assert piped.stdout == saved["crlf.py"](contiguous(program))


@pytest.mark.parametrize("is_local", [True, False])
def test_explain_reads_what_powershell_saves(torchpit, windows, project, is_local):
    write(project, train=VIEW)
    log = crash_log(VIEW, "/cluster/job")
    if is_local:
        log = log.replace("/cluster/job/train.py", str(windows.path(project / "train.py")).lower())
    (project / "out.log").write_bytes(log.replace("\n", "\r\n").encode("utf-16"))
    assert places(torchpit("explain", "out.log", "--output-format", "json")) == [("train.py", 5)]


def test_shapes_rule_and_doctor(torchpit, windows, project):
    write(project, train=VIEW)
    assert b"float32 [3, 2]" in torchpit("shapes", "train.py").stdout
    assert b"contiguous" in torchpit("rule", "view-non-contiguous").stdout
    done = torchpit("doctor", "--python", str(windows.path(windows.python[1]).parent))
    assert (done.returncode, b"torch-not-installed" in done.stdout) == (1, True)
