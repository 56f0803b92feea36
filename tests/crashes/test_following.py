import itertools
import os
import time

import pytest

from torchpit.evidence.crashes.following import LogFollower


def crash(name):
    return f'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    f()\n{name}: no\n'


@pytest.fixture
def poll(tmp_path):
    follower = LogFollower()
    return lambda: [found.exception for found in follower.poll([(tmp_path, "**/*.out")])]


def test_growth_gives_each_crash_once(tmp_path, poll):
    log = tmp_path / "job.out"
    log.write_text("epoch 1\n")
    assert poll() == []
    with log.open("a") as file:
        file.write(crash("KeyError"))
    assert (poll(), poll()) == (["KeyError"], [])
    with log.open("a") as file:
        file.write("\n" + "epoch 2\n" * 200)
    assert poll() == []


@pytest.mark.parametrize("filler", ["", "epoch 1\n" * 40], ids=["shorter", "longer"])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_a_log_that_starts_again_is_read_from_its_start(tmp_path, poll, filler, is_rotated):
    log = tmp_path / "job.out"
    log.write_text("epoch 0\n" * 20 + crash("KeyError"))
    assert poll() == ["KeyError"]
    if is_rotated:
        log.rename(tmp_path / "job.out.1")
    log.write_text(crash("KeyError") + "\n" + filler)
    assert poll() == ["KeyError"]


def test_of_the_old_logs_only_the_newest_is_read_and_any_new_one_is(tmp_path, poll):
    for age, name in enumerate(["KeyError", "TypeError"]):
        (tmp_path / f"{name}.out").write_text(crash(name))
        os.utime(tmp_path / f"{name}.out", (1000 - age, 1000 - age))
    assert poll() == ["KeyError"]
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/new.out").write_text(crash("NameError"))
    assert poll() == ["NameError"]


def test_a_slow_search_is_put_off_but_a_known_log_is_read_at_once(tmp_path, poll, monkeypatch):
    seconds = itertools.count(step=0.05)
    monkeypatch.setattr(time, "thread_time", lambda: next(seconds))
    (tmp_path / "job.out").write_text("")
    assert (poll(), poll()) == ([], [])
    (tmp_path / "job.out").write_text(crash("KeyError"))
    (tmp_path / "new.out").write_text(crash("NameError"))
    assert (poll(), poll()) == (["KeyError"], [])
    assert [name for _ in range(10) for name in poll()] == ["NameError"]
