"""Working code that once got an alarm, each beside the mistake that it resembles."""

import pytest

from tests.support.analysis import MAIN, findings_in, program, snapshot_of, trace_of
from torchpit.check.analyzer import check
from torchpit.facts.events.modules import Loss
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


@pytest.mark.parametrize(
    ("block", "count"), [("with torch.device(where)", 0), ("with where", 0), ("if True", 1)]
)
def test_a_block_under_an_unknown_device_makes_tensors_there(alarms, block, count):
    source = f"""
        where = torch.load("x.pt", map_location="cpu").device
        where = torch.device(where)
        {block}:
            mask = torch.ones(3)
        mask + torch.ones(3).cuda()
    """
    assert alarms(source).count("device-mismatch") == count


@pytest.mark.parametrize(("move", "count"), [("model.cuda()", 0), ("model.cpu()", 1), ("", 1)])
def test_a_buffer_that_was_moved_is_no_leaf(alarms, move, count):
    source = f"""
        model = nn.Module()
        model.register_buffer("seen", nn.Parameter(torch.zeros(4)))
        {move}
        model.seen[:2] = 1.0
    """
    assert alarms(source).count("inplace-on-leaf") == count


@pytest.mark.parametrize(("check", "count"), [("assert args.wide", 0), ("assert not args.wide", 1), ("", 1)])  # fmt: skip
def test_an_asserted_flag_rules_out_the_other_variant(alarms, check, count):
    source = f"""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--wide", action="store_true")
        args = parser.parse_args()
        layer = nn.Linear(8, 2) if args.wide else nn.Conv1d(4, 2, 1)
        {check}
        layer(torch.ones(3, 5, 8))
    """
    assert len(alarms(source)) == count


def test_a_shared_helpers_test_for_a_gpu_is_no_fallback_of_the_script():
    helper = "def place(x):\n    return x.cuda() if torch.cuda.is_available() else x\n"
    script = "place(torch.ones(2))\ntorch.ones(2).cuda()\n"

    def rules_in(source, **modules):
        return [finding.rule for finding in findings_in(program(source), **modules)]

    assert "cuda-unavailable" in rules_in(helper + script)
    assert "cuda-unavailable" not in rules_in(f"from tools import place\n{script}", tools=program(helper))  # fmt: skip


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("pair(x)", []),
        ("pair.forward(second=x)", []),
        ("pair(x, x)", ["matmul-shape-mismatch"]),
        ("pair(x, second=x)", ["matmul-shape-mismatch"]),
        ("pair(x, *hub.rest)", ["matmul-shape-mismatch"]),
    ],
)
def test_a_call_that_lacks_an_argument_never_runs_the_body(alarms, call, expected):
    source = f"""
        import hub
        class Pair(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(6, 1)
            def forward(self, first, second, scale=1.0):
                return self.head(torch.cat([first, second], 1)) * scale
        pair, x = Pair(), torch.ones(2, 6)
        {call}
    """
    assert [rule for rule in alarms(source) if "shape" in rule] == expected


@pytest.mark.parametrize(("position", "expected"), [("i", []), ("1", ["index-out-of-range"])])
def test_a_loop_may_have_only_as_many_passes_as_a_default_allows(alarms, position, expected):
    source = f"""
        def mix(x, width, order=2):
            filters = torch.ones(order - 1, 5)
            for i, part in enumerate(x.split(width)[1:]):
                print(part * filters[{position}])
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(("result", "expected"), [("return part[i]", []), ("print(part[i])", ["collate-bad-type"])])  # fmt: skip
def test_a_search_finds_each_index_of_its_dataset(alarms, result, expected):
    source = f"""
        import hub
        class Parts(torch.utils.data.Dataset):
            def __len__(self):
                return sum(map(len, hub.parts))
            def __getitem__(self, i):
                for part in hub.parts:
                    if i < len(part):
                        {result}
                    i -= len(part)
        for batch in torch.utils.data.DataLoader(Parts(), 4):
            print(batch)
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ("for key, value in batch.items(): batch[key] = value.cuda()", 0),
        ("for key in hub.keys: batch[key] = batch[key].cuda()", 0),
        ("batch['x'] = batch['x'].cuda()", 0),
        ("batch.update(x=batch['x'].cuda())", 0),
        ("batch['y'] = batch['y'].cuda()", 1),
        ("pass", 1),
    ],
)
def test_a_batch_may_be_moved_in_place(alarms, change, count):
    source = f"""
        import hub
        model = nn.Linear(3, 3).cuda()
        for batch in torch.utils.data.DataLoader(hub.data, 4):
            {change}
            model(batch["x"])
    """
    assert alarms(source).count("device-mismatch") == count


@pytest.mark.parametrize(("test", "count"), [("x.ndim != 5", 0), ("hub.is_still", 1)])
def test_the_rank_of_one_tensor_tells_that_of_another(alarms, test, count):
    source = f"""
        import hub
        x, clip = hub.features(), torch.ones(2, 8, 3, 4, 4)
        if {test}:
            torch.cat([F.interpolate(x, scale_factor=2, mode="bilinear"), clip], 1)
    """
    assert alarms(source).count("concat-shape-mismatch") == count


@pytest.mark.parametrize("denial", ["training is False", "training == False", "training is not True"])  # fmt: skip
def test_a_flag_compared_with_a_bool_is_a_test_of_that_flag(denial):
    source = f"""
        def run(training: bool):
            size = 3 if training else 4
            if {denial}:
                F.l1_loss(torch.ones(size), torch.ones(size))
    """
    assert [loss.prediction.shape for loss in trace_of(program(source)).events(Loss)] == [(4,)]


@pytest.mark.parametrize("test", ["heads is not None", "heads", "heads is not None and hub.on"])
def test_a_number_on_one_path_may_be_none_on_another(test):
    source = f"""
        import hub
        heads = hub.count()
        if {test}:
            print(list(range(heads)))
        if heads is None:
            F.l1_loss(torch.ones(2), torch.ones(2))
    """
    assert len(trace_of(program(source)).events(Loss)) == 1


@pytest.mark.parametrize(("count", "expected"), [(0, []), (3, ["index-dtype"])])
def test_a_mask_picks_nothing_from_nothing(alarms, count, expected):
    source = f"""
        pairs = torch.empty(2, {count})
        kept = pairs[:, pairs[0] == 1]
        if kept.shape[1] != 0:
            torch.ones(5)[kept[0]]
    """
    assert alarms(source) == expected
