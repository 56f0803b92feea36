"""Crashes whose cause is on another line than the one that fails, and often in another file."""

import re
import shutil
import textwrap

import pytest

from tests.crashes.far_causes import PREPARE, PROGRAMS, STORE
from tests.support.analysis import program
from tests.support.project import Project
from torchpit.rulekit.catalogue import rule_named


def example(rule, name):
    return (rule_named(rule).folder / "examples" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("rule", ["collective-on-one-rank", "ddp-uneven-inputs"])
def test_a_failed_collective_gives_the_finding_that_foretold_it(rule, tmp_path):
    project = Project(tmp_path, example(rule, "bad.py"))
    output = project.run().output
    [foretold], [found] = project.check(), project.explain(output)
    assert (found.rule, found.span) == (rule, foretold.span)
    project.apply(found.fixes[0])
    assert [one.fixes for one in project.explain(output)] == [()]


ONE_RANK = """
    import torch.distributed as dist
    def report():
        if dist.get_rank() == 0:
            dist.barrier()
    def total():
        if dist.get_rank() == 0:
            dist.all_reduce(torch.ones(1))
"""


@pytest.mark.parametrize(
    ("calls", "rule"),
    [
        ("total()", "collective-on-one-rank"),
        ("report(); total()", "collective-failed"),
        ("print()", "collective-failed"),
    ],
)
def test_a_time_out_has_a_cause_only_if_just_one_can_have_run(calls, rule, tmp_path):
    project = Project(tmp_path, program(ONE_RANK) + f"if __name__ == '__main__':\n    {calls}\n")
    [found] = project.explain(example("collective-failed", "watchdog.log"))
    assert found.rule == rule


def test_the_only_reentrant_checkpoint_is_blamed_after_its_warning(tmp_path):
    source = """
        from torch.utils.checkpoint import checkpoint
        def saving_memory(layer, x):
            return checkpoint(layer, x, use_reentrant=True)
        run = globals()["saving_" + input.__name__.replace("input", "memory")]
        run(nn.Linear(3, 1), torch.ones(3)).backward()
    """
    project = Project(tmp_path, program(source))
    [*_, found] = project.explain(project.run().output)
    assert project.text_at(found.span).startswith("checkpoint")
    project.apply(found.fixes[0])
    project.assert_runs()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    Project(folder, PREPARE, store=STORE).assert_runs()
    return folder


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_line_to_change_is_found_and_left_alone_once_mended(name, data, tmp_path):
    shutil.copytree(data, tmp_path, dirs_exist_ok=True)
    main, *rest = re.split(r"# (\w+)\.py\n", textwrap.dedent(PROGRAMS[name]))
    modules = dict(zip(rest[::2], map(program, rest[1::2]), strict=True))
    project = Project(tmp_path, program(main), **modules)
    output = project.run().output
    [found] = project.explain(output)
    assert found.span.path.read_text().splitlines()[found.span.start.line - 1].endswith("# cause")
    if found.fixes:
        project.apply(found.fixes[0])
        project.assert_runs()
        # With other data, the mended code of the others could still crash in the same words.
        if not name.startswith(("a squeeze", "a fixed batch size")):
            assert [fix.title for one in project.explain(output) for fix in one.fixes] == []


@pytest.mark.parametrize("width", ["7", "size"])
def test_a_message_does_not_overrule_the_source(width, tmp_path):
    source = """
        x = torch.load("x.pt")
        size = len(x)
        layer = nn.Linear({}, 1)
        x = x.new_ones(2, {})
        layer(x)
    """
    Project(tmp_path, program('torch.save(torch.ones(3), "x.pt")')).assert_runs()
    output = Project(tmp_path, program(source.format(5, "size"))).run().output
    [found] = Project(tmp_path, program(source.format(width, "size"))).explain(output)
    assert found.fixes == ()
    assert found.span is None or found.span.start.line == found.frame.line
