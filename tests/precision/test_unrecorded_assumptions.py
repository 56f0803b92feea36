"""Working code that once got an alarm, each beside the mistake that it resembles."""

import pytest

from tests.support.analysis import MAIN, program, snapshot_of
from torchpit.check.analyzer import check
from torchpit.project.settings import Settings

NET = """
    class Net(nn.Module):
        def __init__(self, device, kind):
            super().__init__()
            self.fc = nn.Linear(4, 6)
            {build}
        def {method}(self, given):
            {body}
"""


def net(build="pass", method="restore", body="pass"):
    return NET.format(build=build, method=method, body=body)


def test_a_loader_of_weights_may_be_called_under_no_grad(alarms):
    write = "self.fc.weight.copy_(given)"
    assert alarms(net(body=write)) == []
    assert alarms(net(method="forward", body=write)) == ["inplace-on-leaf"]
    assert alarms(net(build="self.fc.bias.zero_()")) == ["inplace-on-leaf"]
    assert alarms(net(body="nn.Linear(2, 2).weight.copy_(given)")) == ["inplace-on-leaf"]
    assert alarms(net(body=write), "Net('cpu', 0).restore(torch.ones(6, 4))\n") == [
        "inplace-on-leaf"
    ]


def test_what_is_transposed_may_be_a_vector(alarms):
    write = "self.fc.bias.data.copy_({}.t())"
    assert alarms(net(body=write.format("torch.from_numpy(given)"))) == []
    assert alarms(net(body=write.format("torch.ones(6, 2)"))) == ["broadcast-mismatch"]


@pytest.mark.parametrize(("test", "found"), [("x.dim() != 3", []), ("flag", ["index-dtype"])])
def test_a_rank_tells_labels_from_probabilities(alarms, test, found):
    source = f"""
        def spread(given, flag):
            x = torch.as_tensor(given).float()
            if {test}:
                return torch.nn.functional.one_hot(x, 5)
    """
    assert alarms(source) == found


@pytest.mark.parametrize(("test", "count"), [("mode == 'fast'", 0), ("mode", 1)])
def test_an_assert_rules_out_the_other_options(alarms, test, count):
    source = f"""
        def run(mode):
            assert {test}
            if mode != 'fast':
                return torch.ones(3)[:, 0]
    """
    assert len(alarms(source)) == count


@pytest.mark.parametrize(("version", "count"), [((0, 3), 0), ((1, 0), 1)])
def test_an_old_torch_lets_a_loss_be_indexed(version, count):
    snapshot = snapshot_of(program("print(torch.ones(3).sum().data[0])\n"))
    settings = Settings(select=("tensor-as-scalar",), torch_version=version)
    assert len(check(snapshot, [MAIN], settings).findings) == count


@pytest.mark.parametrize(
    ("data", "count"),
    [("torch.ones(3).to(device)", 0), ("torch.ones(3, device=device)", 0), ("torch.ones(3)", 1)],
)
def test_a_move_to_the_same_place_keeps_a_parameter(alarms, data, count):
    assert len(alarms(net(build=f"self.scale = nn.Parameter({data}).to(device)"))) == count


def test_a_table_of_choices_need_not_be_registered(alarms):
    table = "self.table = {'a': nn.Linear(4, 4), 'b': nn.Linear(4, 8)}"
    assert alarms(net(build=f"{table}; self.body = self.table[kind]")) == []
    used = net(build=table, method="forward", body="return self.table['a'](given)")
    assert alarms(used) == ["unregistered-parameter"]


@pytest.mark.parametrize(
    ("score", "count"),
    [("torch.cosine_similarity(x, given)", 0), ("-x.tanh()", 0), ("x * given", 1)],
)
def test_a_sigmoid_of_a_small_number_is_never_zero(alarms, score, count):
    body = f"x = self.fc(given); return torch.log(torch.sigmoid({score}))"
    assert len(alarms(net(method="forward", body=body))) == count


@pytest.mark.parametrize(("copies", "count"), [(3, 0), (6, 1)])
def test_an_unknown_batch_may_hold_one_sample(alarms, copies, count):
    source = f"""
        def attend(memory):
            batch, length, width = memory.shape
            keys, queries = memory.repeat({copies}, 1, 1), torch.ones(3, 2)
            return keys.view(queries.size(0), length, -1)
    """
    assert len(alarms(source)) == count


@pytest.mark.parametrize(("reset", "count"), [("seen = []", 0), ("seen.clear()", 0), ("pass", 1)])
def test_a_list_that_each_step_empties_does_not_grow(alarms, reset, count):
    source = f"""
        import random
        model, seen = nn.Linear(2, 1), []
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in torch.randn(100, 4, 2):
            loss = model(x).sum()
            seen.append(loss)
            loss.backward()
            if random.random() < 0.5:
                optimizer.step()
                optimizer.zero_grad()
                {reset}
    """
    assert alarms(source).count("graph-accumulated") == count
