import pytest

from tests.cli.programs import BACKWARD_TWICE, HIDDEN_VIEW, VIEW, crash_log, write

pytestmark = pytest.mark.asyncio


def view_on(line):
    return [(line, "view-non-contiguous", "traceback")]


def crash(editor, program):
    write(editor.folder, train=program)
    editor.print(crash_log(program, editor.folder), id="run", done=True)


async def test_crash_in_pieces_marks_a_file_that_is_not_open(editor):
    write(editor.folder, train=HIDDEN_VIEW)
    log = crash_log(HIDDEN_VIEW, editor.folder).replace("\n", "\r\n")
    for start in range(0, len(log), 37):
        editor.print(log[start : start + 37], id="train", cwd=editor.folder.as_uri())
        editor.print("epoch 1\r\n", id="another terminal")
    editor.print("", id="train", done=True)
    assert await editor.squiggles("train.py") == view_on(4)

    editor.open("train.py", "import os\n" + HIDDEN_VIEW)
    [diagnostic] = await editor.diagnostics("train.py")
    assert "traceback" in (await editor.hover("train.py", diagnostic.range.start)).contents.value
    fixed = await editor.apply("train.py", (await editor.actions("train.py"))[0])
    assert fixed == "import os\n" + HIDDEN_VIEW.replace("y.view", "y.contiguous().view")
    assert await editor.squiggles("train.py") == []


async def test_crash_follows_its_line_until_the_statement_changes(editor):
    editor.open("train.py", HIDDEN_VIEW)
    assert await editor.squiggles("train.py") == []
    crash(editor, HIDDEN_VIEW)
    assert await editor.squiggles("train.py") == view_on(4)

    for statement, line in [
        ("flat = y.view(6)  # why?", 4),
        ("if y.numel():\n    flat = y.view(6)", 5),
        ("total = max(1,\n\nflat = y.view(6)", 6),
        ('"""\nflat = y.view(6)', 5),
        ("flat = y.view(6)", 4),
    ]:
        editor.change("train.py", HIDDEN_VIEW.replace("flat = y.view(6)", statement))
        assert await editor.squiggles("train.py") == view_on(line)
        [diagnostic] = await editor.diagnostics("train.py")
        assert editor.text_at("train.py", diagnostic.range) == "y.view(6)"

    editor.change("train.py", HIDDEN_VIEW.replace("view(6)", "view(-1)"))
    assert await editor.squiggles("train.py") == []
    editor.change("train.py", HIDDEN_VIEW)
    assert await editor.squiggles("train.py") == view_on(4)
    crash(editor, HIDDEN_VIEW)
    assert await editor.squiggles("train.py") == view_on(4)


async def test_one_diagnostic_for_one_bug(editor):
    editor.open("train.py", VIEW)
    for _ in range(2):
        crash(editor, VIEW)
        assert await editor.squiggles("train.py") == view_on(5)
    await editor.apply("train.py", (await editor.actions("train.py"))[-1])
    assert await editor.squiggles("train.py") == []


async def test_crash_mended_on_another_line_stays_away(editor):
    editor.open("train.py", BACKWARD_TWICE)
    crash(editor, BACKWARD_TWICE)
    assert await editor.squiggles("train.py") == [(7, "backward-twice", "traceback")]
    editor.change("train.py", "\n" + BACKWARD_TWICE)
    fixed = await editor.apply("train.py", (await editor.actions("train.py"))[0])
    assert "first.backward(retain_graph=True)\nsecond.backward()" in fixed
    assert await editor.squiggles("train.py") == []
    editor.change("train.py", fixed + "\n")
    assert await editor.squiggles("train.py") == []


async def test_crash_goes_with_its_failing_statement(editor):
    editor.open("train.py", BACKWARD_TWICE)
    crash(editor, BACKWARD_TWICE)
    assert await editor.squiggles("train.py") != []
    editor.change("train.py", BACKWARD_TWICE.replace("second.backward()", "print(second)"))
    assert await editor.squiggles("train.py") == []


async def test_crash_goes_with_its_file(editor):
    crash(editor, HIDDEN_VIEW)
    assert await editor.squiggles("train.py") == view_on(4)
    (editor.folder / "train.py").unlink()
    editor.open("other.py", "")
    assert await editor.squiggles("train.py") == []


async def test_quiet_terminal_shows_its_crash_once(editor):
    write(editor.folder, train=BACKWARD_TWICE)
    log = crash_log(BACKWARD_TWICE, editor.folder)
    editor.print(log)
    await editor.wait_for_diagnostics("train.py")
    editor.open("train.py", BACKWARD_TWICE.replace("backward()", "backward(retain_graph=True)", 1))
    assert await editor.squiggles("train.py") == []
    editor.print("$ exit\n", done=True)
    assert await editor.squiggles("train.py") == []


async def test_same_shell_can_show_the_same_crash_again(editor):
    write(editor.folder, train=HIDDEN_VIEW)
    editor.open("train.py", HIDDEN_VIEW)
    run = {"command": "bash"}
    for _ in range(2):
        editor.print("$ python train.py\n" + crash_log(HIDDEN_VIEW, editor.folder), id="1", **run)
        await editor.wait_for_diagnostics("train.py")
        editor.change("train.py", "")
        assert await editor.squiggles("train.py") == []
        editor.client.protocol.notify("torchpit/commandSucceeded", {"id": "2", **run})
        editor.change("train.py", HIDDEN_VIEW)
        assert await editor.squiggles("train.py") == []


async def test_crash_with_no_file_here_becomes_a_message_without_links(editor):
    editor.print(crash_log(HIDDEN_VIEW, "/cluster/[run](command:x)"), done=True)
    editor.open("other.py", "")
    assert await editor.squiggles("other.py") == []
    editor.change("other.py", "\n")
    assert await editor.squiggles("other.py") == []
    [shown] = editor.client.messages
    assert "view-non-contiguous" in shown.message
    assert "/cluster/[run] (command:x)/train.py:4" in shown.message


async def test_odd_notifications_do_no_harm(editor):
    for params in (None, [], {}, {"text": 3}, {"text": "\ud800\0\n", "id": 1, "cwd": "file://["}):
        editor.client.protocol.notify("torchpit/terminalOutput", params)
    editor.print(crash_log("raise KeyError('lr')", editor.folder), cwd=7, done=True)
    for number in range(100):
        editor.print("Traceback (most recent call last):\n", id=str(number))
    crash(editor, HIDDEN_VIEW)
    assert await editor.squiggles("train.py") == view_on(4)
    assert editor.client.messages == []
    assert "`text` must be a string" in editor.client.log_messages[0].message


async def test_only_the_newest_crashes_are_kept(editor):
    log = crash_log(HIDDEN_VIEW, editor.folder)
    for number in range(25):
        write(editor.folder, **{f"job{number}": HIDDEN_VIEW})
        editor.print(log.replace("train.py", f"job{number}.py"), done=True)
    marked = [number for number in range(25) if await editor.squiggles(f"job{number}.py")]
    assert marked == list(range(5, 25))
