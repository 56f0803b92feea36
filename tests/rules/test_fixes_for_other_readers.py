"""An unsafe fix leaves the other users of a model or a tensor as they were."""

import pytest

from tests.support.analysis import program
from tests.support.fixing import fix_project
from tests.support.project import Project

HELPERS = {
    "returns at once": "with torch.no_grad():\n        return model(x)",
    "returns later": "with torch.no_grad():\n        out = model(x)\n    return out",
    "has a namesake": "was_training = 2\n    with torch.no_grad():\n"
    "        out = model(x)\n    return out * (was_training - 1)",
}


@pytest.mark.parametrize("body", HELPERS.values(), ids=HELPERS)
def test_a_helper_hands_the_model_back_in_its_mode(body, tmp_path):
    source = f"""def predict(model, x):
    {body}
net = nn.Sequential(nn.Linear(2, 64), nn.Dropout())
net.load_state_dict(nn.Sequential(nn.Linear(2, 64)).state_dict())
print(predict(net, torch.ones(4, 2)))
"""
    other = """from main import net, predict
for mode in (True, False):
    net.train(mode)
    assert predict(net, torch.ones(4, 2)).all()
    assert net.training is mode
"""
    project = Project(tmp_path, program(source))
    assert "missing-eval" in [r.finding.rule for r in fix_project(project, unsafe=True)]
    (tmp_path / "other.py").write_text(program(other))
    outcome = project.run("other")
    assert outcome.status == 0, outcome.output


TABLE = "import numpy as np\ntable = torch.from_numpy({})\nmodel = nn.Linear(1, 1)\n"
READERS = {
    "a difference": "model(table[:, 1:])\nassert table[1, 0] - table[0, 0] == 1",
    "a number": "model(table[:, 1:])\nmodel(table[:1, 1:])\nassert table[1, 0].item() % 2 == 1",
    "a list": "model(table[:, 1:])\nassert table[:, 0].tolist()[1] % 2 == 1",
    "the model's input": "out = model(table[:, :1] - 1.7e9)\nassert out[0] != out[1]",
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
@pytest.mark.parametrize("is_hidden", [False, True])
def test_timestamps_keep_their_precision(reader, is_hidden, tmp_path):
    array = "np.array([[1.7e9, 0.5], [1.7e9 + 1, 0.25]])"
    source = TABLE.format(f"eval({array!r})" if is_hidden else array) + reader
    project = Project(tmp_path, program(f"{source}\n"))
    if is_hidden:
        project.apply(project.crash().fixes[0])
    else:
        assert fix_project(project, unsafe=True)
    project.assert_runs()


@pytest.mark.parametrize(
    "optimizers",
    [
        "torch.optim.SGD([base, scaled], lr=0.1)",
        "torch.optim.SGD([base], lr=0.1)\ntorch.optim.SGD([scaled], lr=0.1)",
        "torch.optim.SGD([scaled], lr=0.1)\ntorch.optim.SGD([base], lr=0.1)",
    ],
)
def test_a_source_that_is_optimised_is_not_cut_off(optimizers, tmp_path):
    source = f"""base = torch.ones(2, requires_grad=True)
scaled = base * 2
{optimizers}
scaled.sum().backward()
assert base.grad is not None
"""
    project = Project(tmp_path, program(source))
    assert not fix_project(project, unsafe=True)
    (fix,) = project.crash().fixes
    assert fix.is_workaround


@pytest.mark.parametrize(
    ("padding", "row", "is_applied"),
    [("padding_idx=-1", 3, False), ("-2", 2, False), ("ROWS - 1", 3, False), ("0", 0, True)],
)
def test_a_larger_table_keeps_its_padding_row(padding, row, is_applied, tmp_path):
    source = f"""ROWS = 4
table = nn.Embedding(ROWS, 2, {padding})
assert not table(torch.arange(5))[{row}].any()
"""
    project = Project(tmp_path, program(source))
    assert bool(fix_project(project, unsafe=True)) is is_applied
    if is_applied:
        project.assert_runs()
    else:
        assert project.crash().fixes[0].is_workaround


@pytest.mark.parametrize(
    ("formula", "meant"),
    [
        ("torch.log(torch.add(1, x, alpha=2))", "(2 * x).log1p()"),
        ("torch.log(torch.add(x, 1, alpha=2))", "(x + 2).log()"),
        ("torch.log(torch.add(1, x))", "x.log1p()"),
        ("torch.log(torch.add(1, x.exp()))", "F.softplus(x)"),
        ("torch.sub(x.exp(), 1, alpha=2)", "x.exp() - 2"),
    ],
)
def test_a_stable_formula_gives_the_same_values(formula, meant, tmp_path):
    source = f"x = torch.tensor([1.0, 2.0])\nassert torch.allclose({formula}, eval({meant!r}))\n"
    project = Project(tmp_path, program(source))
    for finding in project.check():
        if finding.rule == "unstable-math":
            project.apply(finding.fixes[0])
    project.assert_runs()
