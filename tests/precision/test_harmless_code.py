"""Code that looks like a pitfall and does no harm, each beside its harmful twin."""

import pytest

from tests.support.analysis import findings_in, program

PRETRAINED = """
    import torchvision
    model = torchvision.models.resnet18(weights="DEFAULT")
    images = torch.ones(2, 3, 64, 64)
"""


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("print(model(images).shape)", []),
        ("scores = model(images)\nprint(scores.size())", []),
        ("scores = model(images)\nprint(scores.size(), scores.argmax(1))", ["missing-eval"]),
    ],
)
def test_only_the_shape_of_an_output_is_looked_at(alarms, use, expected):
    assert alarms(PRETRAINED, use) == expected


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("x.float()", []),
        ("x.fill_(2).float()", []),
        ("x.abs().float()", ["discarded-result"]),
        ("x.double()", ["discarded-result"]),
    ],
)
def test_a_lost_cast_to_the_same_dtype(alarms, statement, expected):
    assert alarms(f"x = torch.ones(2)\n{statement}\nprint(x)\n") == expected


@pytest.mark.parametrize(
    "arguments",
    [
        "parser = argparse.ArgumentParser()\nparser.add_argument('--rank', type=int, default=0)\nargs = parser.parse_args()\n",
        "from elsewhere import options\nargs = options()\n",
    ],
    ids=["a flag", "unknown"],
)
def test_a_number_is_a_rank_only_if_the_process_group_gets_it(alarms, arguments):
    def job(options):
        return (
            f"import argparse\nimport torch.distributed as dist\n{arguments}"
            f"dist.init_process_group('gloo'{options})\nif args.rank == 0:\n    dist.barrier()\n"
        )

    assert alarms(job("")) == []
    assert alarms(job(", rank=args.rank")) == ["collective-on-one-rank"]


@pytest.mark.parametrize(("sizes", "expected"), [("2, 3", []), ("3, 2", ["discarded-result"])])
def test_a_lost_view_with_the_same_shape(alarms, sizes, expected):
    source = f"def show(x):\n    x.view({sizes})\n    print(x)\nshow(torch.ones(2, 3))\n"
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("default", "expected"),
    [
        ("torch.set_default_tensor_type('torch.cuda.FloatTensor')", []),
        ("torch.set_default_device('cuda')", ["device-mismatch"]),
    ],
)
def test_the_tensor_class_follows_only_the_default_type(alarms, default, expected):
    use = "print(torch.Tensor([1, 2]) + torch.ones(2).cuda())\n"
    assert alarms(f"if torch.cuda.is_available():\n    {default}\n", use) == expected


@pytest.mark.parametrize(("pick", "expected"), [(".gather(1, drawn)", []), ("", ["unguarded-log"])])
def test_the_probability_of_a_drawn_action_is_not_zero(alarms, pick, expected):
    policy = (
        "chances = nn.Linear(4, 3)(torch.ones(2, 4)).softmax(1)\ndrawn = chances.multinomial(1)\n"
    )
    assert alarms(policy, f"torch.log(chances{pick}).sum().backward()\n") == expected


def test_a_layer_that_only_the_owner_of_its_module_calls_is_used():
    source = program("""
        class Attention(nn.Module):
            def __init__(self):
                super().__init__()
                self.keys, self.spare = nn.Linear(4, 4), nn.Linear(4, 4)
            def forward(self, x):
                return x
        class Decoder(nn.Module):
            def __init__(self):
                super().__init__()
                self.attention = Attention()
            def start(self, memory):
                return self.attention.keys(memory)
        Attention()
    """)
    (finding,) = (f for f in findings_in(source) if f.rule == "unused-layer")
    assert finding.message.startswith("`spare` has parameters")


@pytest.mark.parametrize(
    ("then", "expected"),
    [("logs = torch.log(chances + 1e-8)", []), ("logs += 1", ["unguarded-log"])],
)
def test_a_logarithm_that_is_replaced_before_its_use(alarms, then, expected):
    policy = "chances = nn.Linear(4, 3)(torch.ones(2, 4)).softmax(1)\nlogs = torch.log(chances)\n"
    assert alarms(policy, f"{then}\nlogs.sum().backward()\n") == expected


def test_a_progress_bar_on_one_rank_leaves_the_loop_to_all(alarms):
    source = """
        import torch.distributed as dist
        from elsewhere import progress
        steps = range(1000)
        if dist.get_rank() == 0:
            steps = progress(steps)
        for step in steps:
            dist.all_reduce(torch.ones(1))
    """
    assert alarms(source) == []


@pytest.mark.parametrize("script", ["", "Agent()\n"], ids=["never built", "built"])
def test_other_methods_may_have_replaced_the_first_state(alarms, script):
    source = """
        class Agent:
            def __init__(self):
                self.states, self.value = [], nn.Linear(4, 1)
                self.goals = [torch.tensor(0.0)]
            def aim(self, goals):
                self.goals = goals
            def first_goal(self):
                return self.value(self.goals[0])
            def remember(self, state):
                self.states.append(state)
            def update(self):
                return self.value(torch.tensor(self.states))
    """
    assert alarms(source, script) == []


@pytest.mark.parametrize(("batch", "expected"), [("x", []), ("held_out", ["missing-eval"])])
def test_the_loss_on_the_batch_that_was_just_trained_on(alarms, batch, expected):
    source = f"""
        model, held_out = nn.Sequential(nn.Dropout(), nn.Linear(4, 4)), torch.ones(2, 4)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for x in torch.ones(50, 2, 4):
            optimizer.zero_grad()
            F.mse_loss(model(x), x).backward()
            optimizer.step()
            with torch.no_grad():
                print(F.mse_loss(model({batch}), {batch}))
    """
    assert alarms(source) == expected


def test_a_view_that_only_splits_the_first_dimension_of_padded_windows(alarms):
    source = """
        def merge(x: torch.Tensor, side: int, features: int):
            batch, height, width, channels = x.shape
            rows = (height + (side - height % side) % side) // side
            columns = (width + (side - width % side) % side) // side
            x = x.view(batch, rows, side, columns, side, channels).transpose(2, 3)
            x = x.reshape(batch * rows * columns, side, side, channels).permute(0, 3, 1, 2)
            windows = nn.Conv2d(features, features, 1)(x.contiguous())
            return windows.permute(0, 2, 3, 1).view(batch, rows, columns, side, side, channels)
    """
    assert alarms(source) == []


@pytest.mark.parametrize(
    "test", ["rank == 0", "not dist.is_initialized() or rank == 0", "rank == 0 and hub.verbose"]
)
@pytest.mark.parametrize(
    ("skip", "expected"),
    [("False", []), ("rank == 1", ["collective-on-one-rank", "ddp-uneven-inputs"])],
)
def test_a_progress_bar_on_one_rank_changes_no_step(alarms, test, skip, expected):
    source = f"""
        import hub, tqdm
        import torch.distributed as dist
        dist.init_process_group("gloo")
        rank, steps = dist.get_rank(), range(100)
        net = nn.parallel.DistributedDataParallel(nn.Linear(2, 1))
        for step in tqdm.tqdm(steps) if {test} else steps:
            if {skip}:
                continue
            net(torch.ones(3, 2)).sum().backward()
            dist.barrier()
    """
    assert sorted(alarms(source)) == expected


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("out = net(x)\nprint(out.size())", []),
        ("out = net(x)\nprint(out.size(), out.max())", ["missing-eval"]),
        ("for _ in range(99):\n    out = net(x)\nprint(out.size())", ["missing-eval"]),
    ],
)
def test_a_timed_smoke_test_is_no_benchmark(alarms, run, expected):
    source = """
        import time
        net, x = nn.Sequential(nn.Linear(3, 3), nn.Dropout()), torch.ones(2, 3)
        start = time.perf_counter()
    """
    assert alarms(source, f"{run}\nprint(time.perf_counter() - start)\n") == expected


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("pass", []),
        ("print(loss.item())", ["missing-zero-grad"]),
        ("print(f'{loss:.2f}')", ["missing-zero-grad"]),
        ("print({'loss': loss})", ["missing-zero-grad"]),
        ("print(net(x))", ["missing-zero-grad"]),
        ("print(net[0].weight)", ["missing-zero-grad"]),
        ("torch.save(net.state_dict(), 'net.pt')", ["missing-zero-grad"]),
        ("hub.publish(loss.detach())", ["missing-zero-grad"]),
    ],
)
@pytest.mark.parametrize("indent", ["", "    "], ids=["after the loop", "in the loop"])
def test_steps_that_are_only_timed(alarms, indent, use, expected):
    source = f"""
        import hub, time
        net, x = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 1)), torch.randn(2, 3)
        optimizer = torch.optim.SGD(net.parameters(), 0.1)
        start = time.perf_counter()
        for _ in range(500):
            loss = net(x).sum()
            loss.backward()
            optimizer.step()
        {indent}{use}
        print(time.perf_counter() - start)
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("use", "is_reported"),
    [
        ("scores, _ = net.eval()(x)\nprint(scores.argmax(1))", False),
        ("scores, guess = net.eval()(x)\nprint(scores.argmax(1), guess.argmax(1))", True),
        ("scores, guess = net.eval()(x)\nkept = [scores.argmax(1), guess]", True),
        ("both = net.eval()(x)\nprint(both[0].argmax(1), both)", True),
        ("print(net.eval()(x)[1].tolist())", True),
        ("print(net(x)[0].argmax(1))", True),
        ("def predict():\n    both = net.eval()(x)\n    return both[0].argmax(1), both", True),
    ],
)
def test_dropout_for_an_output_that_evaluation_ignores(alarms, use, is_reported):
    source = """
        class Denoiser(nn.Module):
            def __init__(self):
                super().__init__()
                self.classes, self.back = nn.Linear(6, 3), nn.Linear(6, 6)
            def forward(self, x):
                return self.classes(x), self.back(F.dropout(x, 0.2))
        net, x = Denoiser(), torch.ones(2, 6)
    """
    assert alarms(source, use) == ["functional-dropout-always-on"] * is_reported


@pytest.mark.parametrize(("flag", "expected"), [(False, []), (True, ["discarded-result"])])
def test_a_discarded_detach_matters_only_with_a_graph(alarms, flag, expected):
    source = f"""
        def target():
            x = torch.ones(3, requires_grad={flag}) * 2
            x.detach()
            return x
    """
    assert alarms(source) == expected


def test_a_discarded_detach_of_an_unknown_tensor_is_no_alarm(alarms):
    source = """
        def product(p: torch.Tensor, gradient):
            p.detach()
            return gradient * p
    """
    assert alarms(source) == []


def test_a_helper_may_test_in_its_own_way_what_a_model_has(alarms):
    source = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.encoder = nn.Linear(2, 2)
        def load(model):
            if "momentum.weight" in model.state_dict().keys():
                print(model.momentum)
        load(Net())
    """
    assert alarms(source) == []


@pytest.mark.parametrize(
    ("model", "ending", "expected"),
    [
        ("model", "pass", []),
        ("model", "return model", ["missing-zero-grad"]),
        ("self.model", "pass", ["missing-zero-grad"]),
    ],
)
def test_a_function_that_times_a_model_of_its_own(alarms, model, ending, expected):
    source = f"""
        import time
        class Bench:
            def run(self):
                {model} = nn.Linear(4, 1)
                optimizer = torch.optim.SGD({model}.parameters(), 0.1)
                start = time.time()
                for _ in range(1000):
                    {model}(torch.ones(4)).sum().backward()
                    optimizer.step()
                print(time.time() - start)
                {ending}
    """
    assert alarms(source) == expected


def test_a_timed_model_may_drop_a_result_of_its_own(alarms):
    source = """
        import time
        class Pool(nn.Linear):
            def forward(self, x):
                return super().forward(x).max(-1)[0]
        model = Pool(4, 2)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        start = time.time()
        for _ in range(1000):
            model(torch.ones(3, 4)).sum().backward()
            optimizer.step()
        print(time.time() - start)
    """
    assert alarms(source) == []


@pytest.mark.parametrize(
    ("declaration", "expected"), [("global features", []), ("pass", ["not-a-tensor"])]
)
def test_a_hook_out_of_sight_assigns_its_globals(alarms, declaration, expected):
    source = f"""
        features = []
        def keep(layer, inputs, output):
            {declaration}
            features = output
        def train(model, x):
            model.fc.register_forward_hook(keep)
            model(x)
            return F.mse_loss(features, x)
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [("data.train_labels = fewer", []), ("pass", ["class-index-out-of-range"])],
)
def test_labels_that_are_replaced_under_their_old_name(alarms, change, expected):
    source = f"""
        from torchvision import datasets, transforms
        from elsewhere import fewer
        data = datasets.CIFAR100(".", transform=transforms.ToTensor())
        {change}
        for x, y in torch.utils.data.DataLoader(data, 8):
            F.cross_entropy(nn.Linear(3072, 50)(x.flatten(1)), y)
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("call", "expected"), [("", []), ("fit(hub.load('name'))", ["missing-eval"])]
)
def test_a_model_that_no_caller_passes_need_not_have_dropout(alarms, call, expected):
    source = f"""
        import hub
        def fit(model):
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for epoch in range(hub.epochs):
                model.train()
                for x, y in hub.batches():
                    optimizer.zero_grad()
                    F.mse_loss(model(x), y).backward()
                    optimizer.step()
                with torch.no_grad():
                    for x, y in hub.held_out():
                        print(F.mse_loss(model(x), y))
        {call}
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(
    "table", ["[[] for _ in range(runs)]", "[[], []]", "{0: [], 1: []}", "([], [])"]
)
def test_other_methods_may_have_filled_a_table_of_lists(alarms, table):
    source = f"""
        class Scores:
            def __init__(self, runs):
                self.rows = {table}
            def add(self, run, row):
                self.rows[run].append(row)
            def best(self):
                return torch.tensor(self.rows[0])[:, 1].max()
    """
    assert alarms(source) == []


def test_a_weight_that_is_not_moved_in_the_constructor_moves_with_its_module(alarms):
    source = """
        class Net(nn.Module):
            def __init__(self, device):
                super().__init__()
                self.weight = nn.Parameter(torch.ones(2))
                self.weight.to(device)
    """
    assert alarms(source) == []
    assert alarms(source.replace("nn.Parameter", "")) == ["discarded-result"]


@pytest.mark.parametrize(("rate", "expected"), [(0.0, []), (0.1, ["functional-dropout-always-on"])])
def test_attention_drops_nothing_if_its_setting_is_zero(alarms, rate, expected):
    source = f"""
        class Attention(nn.Module):
            def __init__(self, rate={rate}):
                super().__init__()
                self.rate = rate
            def forward(self, x):
                return F.scaled_dot_product_attention(x, x, x, dropout_p=self.rate)
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("made", "harmless", "harmful"),
    [
        ("torch.zeros(3, dtype=x.dtype)", "to(x.dtype)", "to(x.device)"),
        ("torch.zeros(3, device=x.device)", "to(x.device)", "to(x.dtype)"),
        ("torch.zeros(3).to(x.device)", "to(x.device)", "cuda()"),
        ("torch.zeros(3)", "to(torch.float32)", "to(torch.float64)"),
        ("torch.zeros(3)", "cpu()", "cuda()"),
        ("torch.zeros(3).cuda()", "cuda()", "to('cuda:1')"),
        ("torch.zeros(3, 4)", "squeeze()", "flatten()"),
    ],
)
def test_a_lost_conversion_to_what_the_tensor_is(alarms, made, harmless, harmful):
    source = f"def f(x):\n    bias = {made}\n    bias.{{}}\n    return bias\n"
    assert alarms(source.format(harmless)) == []
    assert alarms(source.format(harmful)) == ["discarded-result"]


def test_a_loss_that_keeps_a_part_of_itself_in_eval_mode(alarms):
    source = """
        from elsewhere import prepare
        class Perceptual(nn.Module):
            def __init__(self):
                super().__init__()
                self.features = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
            def forward(self, x):
                self.eval()
                return self.features(x).sum()
        class Adversarial(nn.Module):
            def __init__(self):
                super().__init__()
                self.perceptual = Perceptual()
                self.critic = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
            def forward(self, x, is_generator):
                return self.perceptual(x) if is_generator else self.critic(x).sum()
        criterion = Adversarial()
        optimizer = torch.optim.SGD(criterion.parameters(), lr=0.1)
        prepare(criterion)
        for step in range(100):
            optimizer.zero_grad()
            criterion(torch.ones(3, 4), True).backward()
            optimizer.step()
            optimizer.zero_grad()
            criterion(torch.ones(3, 4), False).backward()
            optimizer.step()
    """
    assert alarms(source) == []


def test_a_square_matrix_loses_its_diagonal_by_a_reshape(alarms):
    source = """
        def off_diagonal(square):
            n = square.shape[0]
            return square.flatten()[1:].view(n - 1, n + 1)[:, :-1].reshape(n, n - 1)
    """
    assert alarms(source) == []


@pytest.mark.parametrize(("first", "expected"), [("one", []), ("1", ["view-as-transpose"])])
def test_a_size_that_is_1_here_may_be_the_one_that_is_unknown_there(alarms, first, expected):
    source = f"""
        def pool(x):
            n, slots, length = x.shape
            one = torch.ones(1, 5).shape[0]
            return x.view({first}, slots, -1)
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("layer", "expected"), [("layers[i]", []), ("layers[0]", ["inference-with-grad"])]
)
def test_a_sum_over_layers_keeps_no_more_than_one_pass(alarms, layer, expected):
    source = f"""
        layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3)).eval()
        total = 0
        for i in range(3):
            total = total + {layer}(torch.ones(2, 4))
        print(total)
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("loader", "expected"), [("Tokenizer", []), ("Decoder", ["state-dict-key-mismatch"])]
)
def test_a_checkpoint_of_an_unrelated_class_is_another_file(alarms, loader, expected):
    source = f"""
        import sys
        from elsewhere import backbone
        class Tokenizer(nn.Module):
            def __init__(self):
                super().__init__()
                self.codes = nn.Embedding(8, 4)
        class Decoder(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.head = backbone(), nn.Linear(4, 2)
        saved = torch.load(sys.argv[1], map_location="cpu")
        {loader}().load_state_dict(saved["model"])
        print(saved["step"])
        torch.save({{"model": torch.compile(Decoder()).state_dict(), "step": 1}}, sys.argv[2])
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("extra", "expected"), [("self.extra(x)", []), ("0", ["ddp-unused-parameters"])]
)
def test_a_pass_that_is_not_followed_may_use_its_weights(alarms, extra, expected):
    busywork = "; ".join(["n = 1 + 2 + 3 + 4"] * 1000)  # eight calls use up the steps for side work
    source = f"""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--guided", action="store_true")
        guided = parser.parse_args().guided
        class Head(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(4, 1)
            def forward(self, x):
                {busywork}
                return self.fc(x)
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.extra = nn.Linear(4, 1), Head() if guided else None
            def forward(self, x):
                return self.body(x) + ({extra} if guided else 0)
        with torch.no_grad():
            print({", ".join(["Head().eval()(torch.ones(2, 4))"] * 12)})
        model = nn.parallel.DistributedDataParallel(Net())
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(100):
            optimizer.zero_grad()
            model(torch.ones(2, 4)).sum().backward()
            optimizer.step()
    """
    assert alarms(source) == expected
