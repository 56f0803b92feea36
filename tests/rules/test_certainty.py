"""A rule records what it assumes, and leaves it to the verdict whether that is enough."""

import ast
from pathlib import Path

import pytest

import torchpit_rules
from tests.support.analysis import findings_in, program
from tests.support.project import Project

RULES = Path(torchpit_rules.__file__).parent
TREES = {
    path.relative_to(RULES): ast.parse(path.read_bytes())
    for path in sorted(RULES.rglob("*.py"))
    if "examples" not in path.parts
}


def attributes_in(node):
    return {ast.unparse(inner) for inner in ast.walk(node) if isinstance(inner, ast.Attribute)}


def test_no_rule_looks_at_the_kind_of_run():
    for path, tree in TREES.items():
        for name in attributes_in(tree):
            assert not name.endswith(("entry.function", "ctx._crash")), f"{path}: {name}"


def test_no_source_handler_branches_on_the_traceback():
    of_the_crash = {"ctx.at_crash", "ctx.operands_at_crash", "ctx.printed", "ctx.to_get_past"}
    handlers = [
        (path, node)
        for path, tree in TREES.items()
        for node in tree.body
        if any("rule.on" in attributes_in(one) for one in getattr(node, "decorator_list", ()))
    ]
    assert handlers
    for path, handler in handlers:
        for test in (node.test for node in ast.walk(handler) if isinstance(node, ast.If)):
            assert of_the_crash.isdisjoint(attributes_in(test)), f"{path}:{test.lineno}"


GUESSES = {
    "scheduler-order": """
        model = nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        if torch.rand(1) > 2:
            optimizer.step()
        for _ in range(3):
            scheduler.step()  # cause
            optimizer.step()
    """,
    "hard-coded-batch-size": """
        data = torch.utils.data.TensorDataset(torch.ones(10, 3))
        for (x,) in torch.utils.data.DataLoader(data, 4):
            if torch.rand(1) < 2:
                x.view(4, 3)  # cause
    """,
}


@pytest.mark.parametrize("rule", GUESSES)
def test_a_guess_is_silent_until_a_traceback_bears_it_out(rule, tmp_path):
    source = program(GUESSES[rule])
    assert rule not in [found.rule for found in findings_in(source)]
    project = Project(tmp_path, source)
    [found] = project.explain(project.run().output)
    assert found.rule == rule and found.fixes
    assert source.splitlines()[found.span.start.line - 1].endswith("# cause")
