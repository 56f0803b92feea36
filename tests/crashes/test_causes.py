"""Crashes whose cause is on another line than the one that fails, and often in another file."""

import pytest

from tests.support.analysis import program
from tests.support.project import Project
from torchpit.analysis.catalogue import rule_named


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
