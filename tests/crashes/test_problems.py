"""What counts as a problem, and how the pieces of one are joined."""

import pytest

from tests.crashes.samples import MESSAGE, PLACE, TRACEBACK, place_of, prefixed, read
from torchpit.evidence.crashes.paths import is_user_code

LAUNCHER = """\
Traceback (most recent call last):
  File "/srv/env/bin/torchrun", line 8, in <module>
    sys.exit(main())
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
==========
fit.py FAILED
----------
Root Cause (first observed failure):
[0]:
  exitcode  : -9 (pid: 41)
==========
"""
ASSERTION = "Loss.cu:250: kernel: block: [0,0,0], thread: [{},0,0] Assertion `t < n` failed.\n"
DEVICE_ERROR = TRACEBACK.replace(MESSAGE, "CUDA error: device-side assert triggered")


def test_launcher_summary_follows_the_real_error():
    real, summary = read(prefixed("[rank0]: ") + LAUNCHER)
    assert (real.follows, summary.follows) == (None, "summary")


def test_launcher_summary_alone_is_the_problem():
    [summary] = read(LAUNCHER)
    assert (summary.follows, summary.user_frame) == (None, None)
    assert "exitcode  : -9" in summary.message


def test_peer_that_lost_its_connection_follows_even_when_printed_first():
    peer = TRACEBACK.replace(MESSAGE, "Connection closed by peer")
    real, consequence = read(prefixed("[rank0]: ", peer) + prefixed("[rank1]: "))
    assert (real.message, consequence.follows) == (MESSAGE, "summary")


def test_waiting_on_an_empty_queue_is_no_problem():
    waiting = TRACEBACK.replace(f"RuntimeError: {MESSAGE}", "_queue.Empty")
    link = "\nThe above exception was the direct cause of the following exception:\n\n"
    died = TRACEBACK.replace(MESSAGE, "DataLoader worker (pid(s) 5) exited unexpectedly")
    [crash] = read(waiting + link + died)
    assert (crash.exception, crash.follows) == ("RuntimeError", None)


def test_exception_group():
    group = (
        "  + Exception Group Traceback (most recent call last):\n"
        '  |   File "/srv/job/sweep.py", line 3, in <module>\n'
        "  | ExceptionGroup: sweep (1 sub-exception)\n"
        "  +-+---------------- 1 ----------------\n"
    )
    member, whole = read(group + prefixed("    | ") + "    +------------------------------------\n")
    assert [member] == read(TRACEBACK)
    assert whole.follows == "summary"


@pytest.mark.parametrize(
    "wrapper",
    [
        "RuntimeError: Caught RuntimeError in replica 0 on device 0.\nOriginal " + TRACEBACK,
        "RuntimeError: " + TRACEBACK,
        f"KeyError: {TRACEBACK!r}",
        "ray.exceptions.RayTaskError(RuntimeError): ray::f() (pid=3)" + TRACEBACK.split(":", 1)[1],
    ],
)
def test_wrapper(wrapper):
    outer = 'Traceback (most recent call last):\n  File "/srv/job/go.py", line 2, in go\n    f()\n'
    [crash] = read(outer + wrapper)
    assert (crash.message, place_of(crash)) == (MESSAGE, PLACE)
    assert [frame.function for frame in crash.outer_frames] == ["go"]


def test_compiler_names_the_users_frames_after_its_message():
    frames = 'from user code:\n   File "/srv/job/net.py", line 7, in forward\n    return x @ y\n'
    [crash] = read(f"{TRACEBACK}\n{frames}\nSet TORCH_LOGS for more\n")
    assert crash.message == MESSAGE
    assert place_of(crash) == ("/srv/job/net.py", 7, "forward", "return x @ y")


@pytest.mark.parametrize("comes_first", [True, False])
def test_kernel_assertions_join_their_error(comes_first):
    assertions = "".join(ASSERTION.format(thread) for thread in range(30_000))
    [crash] = read(assertions + DEVICE_ERROR if comes_first else DEVICE_ERROR + assertions)
    assert crash.message == "CUDA error: device-side assert triggered"
    assert crash.assertions == (ASSERTION.format(0).strip(),)


def test_forward_traceback_from_another_stream_joins_its_error():
    forward = (
        "[rank0]:[W anomaly_mode.cpp:104] Warning: Error detected in MulBackward0."
        " Traceback of forward call that caused the error:\n"
        '  File "/srv/job/net.py", line 7, in forward\n    return x * y\n (function _print_stack)\n'
    )
    error = prefixed("[rank0]: ", TRACEBACK.replace("fit(net)", "loss.backward()"))
    [crash] = read(forward + error)
    assert place_of(crash) == ("/srv/job/net.py", 7, "forward", "return x * y")


def test_cut_off_traceback_keeps_its_frames():
    [crash] = read(TRACEBACK.partition("RuntimeError")[0])
    assert (crash.exception, crash.message, place_of(crash)) == ("", "", PLACE)


def test_same_message_on_two_lines_is_two_problems():
    crashes = read(TRACEBACK + TRACEBACK.replace("line 12", "line 13"))
    assert [crash.user_frame.line for crash in crashes] == [12, 13]


def test_warning_with_changing_numbers_is_one_problem():
    warning = "C:\\My Work\\fit.py:3: UserWarning: batch of {}\n  step()\n"
    [crash] = read("".join(map(warning.format, range(500))))
    assert place_of(crash) == ("C:\\My Work\\fit.py", 3, "", "step()")


@pytest.mark.parametrize(
    ("text", "exception", "message"),
    [
        ("RuntimeError: no luck", "RuntimeError", "no luck"),
        ("**RuntimeError: no luck**", "RuntimeError", "no luck"),
        ("12:00 job 4 failed with ValueError: no luck", "ValueError", "no luck"),
        ("_pickle.UnpicklingError: bad key", "_pickle.UnpicklingError", "bad key"),
        (
            "terminate called after throwing an instance of 'c10::Error'\n  what():  no luck",
            "c10::Error",
            "no luck",
        ),
        ("Segmentation fault (core dumped)", "", "Segmentation fault (core dumped)"),
        ("step 1 loss: nan\nstep 2 loss: nan", "", "loss: nan"),
        (ASSERTION.format(1), "", ASSERTION.format(1).strip()),
    ],
)
def test_message_without_traceback(text, exception, message):
    [crash] = read(text)
    assert (crash.exception, crash.message, crash.frames) == (exception, message, ())


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Test Error: accuracy 91%",
        "MeanSquaredError: 0.31",
        "MeanAbsoluteError: tensor(0.2)",
        "epoch 1 loss 0.3 val_loss=nan",
        "Epoch 0:   0%|   | 0/9 [00:00<?, ?it/s, loss=nan]",
        "Killed 3 of 9 mutants",
        "except RuntimeError: pass",
        '{"loss": 0.25, "message": "saved model.py"}',
        '  File "/srv/job/fit.py", line 3, in <module>\n    traceback.print_stack()\n',
    ],
)
def test_healthy_output(text):
    assert read(text) == []


@pytest.mark.parametrize(
    "path",
    [
        "train.py",
        "/home/a/torch/train.py",
        "/home/a/project/lib/net.py",
        "/home/a/project/bin/train.py",
        r"D:\work\lib\net.py",
        r"D:\python_work\lib\net.py",
        "<ipython-input-3-ab12>",
    ],
)
def test_user_path(path):
    assert is_user_code(path)


@pytest.mark.parametrize(
    "path",
    [
        "<string>",
        "<frozen runpy>",
        "<eval_with_key>.1",
        "/opt/venv/bin/torchrun",
        "/usr/lib/python3.12/threading.py",
        "../venv/lib/python3.12/site-packages/torch/_tensor.py",
        r"C:\Python311\Lib\threading.py",
        r"C:\conda\envs\a\lib\multiprocessing\spawn.py",
        r"C:\env\Scripts\torchrun.exe\__main__.py",
        "/home/a/.vscode/extensions/ms-python/libs/debugpy/launcher/x.py",
    ],
)
def test_library_path(path):
    assert not is_user_code(path)
