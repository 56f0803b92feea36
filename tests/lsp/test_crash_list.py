"""What a client with a view of its own gets, and can ask for."""

import pytest
import pytest_asyncio
from pygls.exceptions import JsonRpcException

from tests.cli.programs import HIDDEN_VIEW, crash_log, write
from torchpit.rulekit.catalogue import all_rules, rule_named

pytestmark = pytest.mark.asyncio
ASSERT_LOG = rule_named("device-side-assert").folder / "examples" / "no_kernel_line.log"


@pytest_asyncio.fixture
async def editor(new_editor):
    await new_editor.start(listsCrashes=True)
    return new_editor


async def listed(editor):
    await editor.settle()
    return editor.crashes


async def test_a_listed_crash_follows_its_line_and_can_be_fixed(editor):
    editor.open("train.py", HIDDEN_VIEW)
    log, cwd = crash_log(HIDDEN_VIEW, editor.folder), editor.folder.as_uri()
    editor.print(log, command="python train.py", cwd=cwd, done=True)
    [first] = await listed(editor)
    assert (first.rule, first.severity) == ("view-non-contiguous", "error")
    assert (first.command, first.cwd, first.rerunWith) == ("python train.py", cwd, None)
    assert first.error == log.splitlines()[-1]

    editor.change("train.py", "\n" + HIDDEN_VIEW)
    [moved] = await listed(editor)
    [frame] = moved.frames
    assert (moved.id, moved.location.range.start.line) == (first.id, 4)
    assert (frame.line, frame.function, frame.location.range.start.line) == (4, "<module>", 4)

    assert "reshape" in moved.fixes[1].title
    await editor.command("torchpit.applyCrashFix", moved.id, 1)
    assert editor.texts["train.py"] == "\n" + HIDDEN_VIEW.replace("view", "reshape")
    assert await listed(editor) == []

    await editor.command("torchpit.applyCrashFix", moved.id, 0)
    assert ["no longer fits" in shown.message for shown in editor.client.messages] == [True]


async def test_crashes_without_a_place_are_listed_newest_first_and_raise_no_pop_up(editor):
    editor.print(crash_log(HIDDEN_VIEW, "/cluster"), id="1", done=True)
    for command in ("python run.py", "CUDA_LAUNCH_BLOCKING=1 python run.py"):
        editor.print(ASSERT_LOG.read_text(), id=command, command=command, done=True)
        newest, oldest = await listed(editor)
        assert (newest.rule, newest.command) == ("device-side-assert", command)
        assert getattr(newest.rerunWith, "CUDA_LAUNCH_BLOCKING", None) == (
            None if "=" in command else "1"
        )
    assert (oldest.location, oldest.frames[0].file) == (None, "/cluster/train.py")
    assert editor.client.messages == []
    await editor.command("torchpit.clearCrashes")
    assert await listed(editor) == []


async def test_explain_counts_what_it_shows_each_time(editor):
    write(editor.folder, train=HIDDEN_VIEW)
    log = crash_log(HIDDEN_VIEW, editor.folder)
    for _ in range(2):
        assert (await editor.request("torchpit/explain", text=log)).count == 1
        assert await editor.squiggles("train.py") == [(4, "view-non-contiguous", "traceback")]
    assert (await editor.request("torchpit/explain", text="epoch 1\n")).count == 0
    with pytest.raises(JsonRpcException, match="must be a string"):
        await editor.request("torchpit/explain", text=1)


async def test_rules_come_with_their_explanation_when_named(editor):
    rules = await editor.request("torchpit/rules")
    assert [rule["name"] for rule in rules] == [entry.name for entry in all_rules()]
    [rule] = await editor.request("torchpit/rules", name="backward-twice")
    assert (rule["category"], rule["severity"]) == ("autograd", "error")
    assert rule["explanation"] == rule_named("backward-twice").explanation
    with pytest.raises(JsonRpcException, match="did you mean `backward-twice`"):
        await editor.request("torchpit/rules", name="backward-twize")
