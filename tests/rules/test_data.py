import textwrap

import pytest

from tests.support.analysis import MAIN, findings_in, fixed, program, snapshot_of
from tests.support.project import Project
from torchpit.check.analyzer import check
from torchpit.project.settings import Settings
from torchpit.rulekit import Severity

IMPORTS = "import random\nimport numpy as np\nfrom torch.utils.data import DataLoader, Dataset\n"
GUARD = 'if __name__ == "__main__":\n'


def script(getitem, main, init="pass", top=""):
    def body(text, depth):
        return textwrap.indent(text, "    " * depth) + "\n"

    return program(
        f"{IMPORTS}{top}\nclass Data(Dataset):\n    def __init__(self, extra=None):\n"
        f"        self.extra = extra\n{body(init, 2)}    def __len__(self):\n        return 4\n"
        f"    def __getitem__(self, i):\n{body(getitem, 2)}{GUARD}{body(main, 1)}"
    )


def found(source, rule):
    return [finding for finding in findings_in(source) if finding.rule == rule]


def distinct(options="num_workers=2", epochs=1):
    return (
        f"loader = DataLoader(Data(), {options})\nseen = []\nfor epoch in range({epochs}):\n"
        "    for batch in loader:\n        seen.append(batch.item())\n"
        "assert len(set(seen)) == len(seen)"
    )


RNG = "worker-rng-duplicated"
DUPLICATED = {
    "random-state": script("return self.r.rand()", distinct(), "self.r = np.random.RandomState()"),
    "python": script("return self.r.gauss(0, 1)", distinct(), "self.r = random.Random(1)"),
    "torch": script(
        "return torch.rand(1, generator=self.g)",
        distinct(),
        "self.g = torch.Generator().manual_seed(1)",
    ),
    "module": script("return rng.random()", distinct(), top="rng = np.random.default_rng()"),
    "transform": script(
        "return self.noise()",
        distinct(),
        "self.noise = Noise()",
        "class Noise:\n    def __init__(self):\n        self.r = np.random.default_rng()\n"
        "    def __call__(self):\n        return self.r.normal()",
    ),
    "one-worker": script(
        "return self.r.random()", distinct("num_workers=1", 2), "self.r = random.Random()"
    ),
    "lambda": script(
        "return torch.rand(1)",
        distinct("num_workers=2, worker_init_fn=lambda _: torch.manual_seed(3)"),
    ),
    "helper": script(
        "return random.random()",
        distinct("num_workers=2, worker_init_fn=init"),
        top="def seed_all(seed):\n    random.seed(seed)\n    np.random.seed(seed)\ndef init(w):\n    seed_all(5)",
    ),
    "worker-id": script(
        "return np.random.rand()",
        distinct("num_workers=2, worker_init_fn=init", 2),
        top="def init(w):\n    np.random.seed(5 + w)",
    ),
}


@pytest.mark.parametrize("source", DUPLICATED.values(), ids=DUPLICATED)
def test_duplicated_numbers_are_found_and_mended(source, tmp_path):
    project = Project(tmp_path, source)
    assert "AssertionError" in project.run().output
    (finding,) = [finding for finding in project.check() if finding.rule == RNG]
    project.apply(finding.fixes[0])
    project.assert_runs()
    assert found(project.source, RNG) == []


INFO = "torch.utils.data.get_worker_info()"
DISTINCT = {
    "no-workers": script("return self.r.random()", distinct(""), "self.r = random.Random(1)"),
    "lazy": script(
        "if self.r is None:\n    self.r = np.random.default_rng()\nreturn self.r.random()",
        distinct(),
        "self.r = None",
    ),
    "by-index": script(
        "self.r.seed(i)\nreturn self.r.random()", distinct(), "self.r = random.Random(1)"
    ),
    "method-in-init": script(
        "return self.r.random()",
        distinct("num_workers=2, worker_init_fn=init"),
        "self.r = random.Random(1)",
        f"def init(w):\n    {INFO}.dataset.r.seed(w)",
    ),
    "only-at-start": script(
        "return self.v[i]", distinct(), "self.v = np.random.RandomState(0).rand(4)"
    ),
    "other-library": script(
        "return torch.rand(1)", distinct("num_workers=2, worker_init_fn=lambda _: random.seed(0)")
    ),
    "persistent": script(
        "return np.random.rand()",
        distinct("num_workers=2, worker_init_fn=np.random.seed, persistent_workers=True", 2),
    ),
    "reseeded-by-parent": script(
        "return self.r.random()",
        distinct("num_workers=1", 2).replace(
            "    for batch", "    loader.dataset.r.seed(epoch)\n    for batch"
        ),
        "self.r = random.Random(1)",
    ),
    "by-epoch": script(
        "return np.random.rand()",
        distinct("num_workers=2, worker_init_fn=lambda w: np.random.seed(10 * epoch + w)", 2),
    ),
}


@pytest.mark.parametrize("source", DISTINCT.values(), ids=DISTINCT)
def test_distinct_numbers_are_left_alone(source, tmp_path):
    Project(tmp_path, source).assert_runs()
    assert found(source, RNG) == []


@pytest.mark.parametrize(("version", "count"), [((1, 8), 1), ((1, 9), 0)])
def test_numpys_global_generator_depends_on_the_version(version, count):
    snapshot = snapshot_of(script("return np.random.rand()", distinct()))
    report = check(snapshot, [MAIN], Settings(select=(RNG,), torch_version=version))
    assert len(report.findings) == count


def reading(options, dataset="Data()"):
    return f"for batch in DataLoader({dataset}, {options}):\n    print(batch)"


SPAWN = 'num_workers=1, multiprocessing_context="spawn"'
ENCODER = "self.net = nn.Sequential(nn.Linear(2, 2), nn.ReLU())"
CRASHING = {
    "explicit-none": (
        "collate-bad-type",
        script("if i == 1:\n    return None\nreturn torch.ones(2), i", reading("batch_size=2")),
        "return None",
    ),
    "subset": (
        "collate-bad-type",
        script(
            "try:\n    return 1 / (i - 1)\nexcept ZeroDivisionError:\n    return None",
            reading("batch_size=2, num_workers=1", "torch.utils.data.Subset(Data(), [0, 1])"),
        ),
        "return None",
    ),
    "precomputed": (
        "serialize-non-leaf",
        script(
            "return self.extra[i]",
            "net = nn.Linear(2, 2)\nrows = net(torch.ones(4, 2))\n"
            + reading("batch_size=2, num_workers=1", "Data(rows)"),
        ),
        "net(torch.ones(4, 2))",
    ),
    "queue": (
        "serialize-non-leaf",
        script(
            "return {'x': self.net(torch.ones(2))}",
            reading("num_workers=1, collate_fn=lambda rows: rows, timeout=2"),
            ENCODER,
        ),
        "self.net(torch.ones(2))",
    ),
    "local-function": (
        "unpicklable-in-worker",
        script(
            "return self.extra(i)",
            "main()",
            top="def main():\n    def double(x):\n        return 2 * x\n"
            + textwrap.indent(reading(SPAWN, "Data(double)"), "    "),
        ),
        "def double(x):",
    ),
    "closure": (
        "unpicklable-in-worker",
        script("return self.extra(i)", "k = 2\n" + reading(SPAWN, "Data(lambda x: k * x)")),
        "lambda x: k * x",
    ),
    "start-method": (
        "workers-without-main-guard",
        program(
            f'{IMPORTS}torch.multiprocessing.set_start_method("spawn")\n'
            "first = next(iter(DataLoader(torch.ones(2), num_workers=1)))\n"
            "def show(x):\n    print(x)\nshow(first)\n"
        ),
        "next(iter(DataLoader(torch.ones(2), num_workers=1)))",
    ),
}


@pytest.mark.parametrize(("rule", "source", "culprit"), CRASHING.values(), ids=CRASHING)
def test_traceback_names_the_culprit_and_the_fix_works(rule, source, culprit, tmp_path):
    project = Project(tmp_path, source)
    finding = project.crash()
    assert (finding.rule, project.text_at(finding.span)) == (rule, culprit)
    assert [f.span for f in project.check() if f.rule == rule] == [finding.span]
    project.apply(finding.fixes[0])
    project.assert_runs()


def test_a_frameless_error_is_traced_to_the_only_script(tmp_path):
    project = Project(tmp_path, CRASHING["queue"][1])
    (finding,) = project.explain("RuntimeError: Cowardly refusing to serialize non-leaf tensor\n")
    assert project.text_at(finding.span) == "self.net(torch.ones(2))"


def test_a_trained_model_is_not_cut_off_from_its_gradients():
    main = "net = nn.Linear(2, 2)\ntorch.optim.SGD(net.parameters(), lr=1)\n"
    source = script(
        "return self.extra(torch.ones(2))", main + reading("num_workers=1", "Data(net)")
    )
    (finding,) = found(source, "serialize-non-leaf")
    assert finding.fixes == ()


@pytest.mark.parametrize(
    ("options", "severity"), [(SPAWN, Severity.ERROR), ("num_workers=1", Severity.INFO)]
)
def test_a_missing_guard_is_certain_only_under_spawn(options, severity):
    source = program(IMPORTS + reading(options, "torch.ones(2)"))
    assert [f.severity for f in found(source, "workers-without-main-guard")] == [severity]


def test_no_guard_hides_a_global_that_the_workers_read():
    source = script("return scale * i", "pass").replace(GUARD + "    pass\n", "")
    source += f"for scale in (1, 2):\n    list(DataLoader(Data(), {SPAWN}))\n"
    (finding,) = found(source, "workers-without-main-guard")
    assert finding.fixes == ()


def test_a_lambda_is_information_where_the_platform_may_fork():
    source = script("return i", reading("num_workers=2, collate_fn=lambda rows: rows"))
    assert [f.severity for f in found(source, "unpicklable-in-worker")] == [Severity.INFO]


def test_a_lambda_is_found_among_the_options_of_a_transform():
    data = 'datasets.MNIST("data", transform=transforms.Lambda(lambda image: 0))'
    source = program(
        f"{IMPORTS}from torchvision import datasets, transforms\n{reading(SPAWN, data)}"
    )
    assert [f.severity for f in found(source, "unpicklable-in-worker")] == [Severity.ERROR]


def test_a_dataset_of_torchvision_gets_to_tensor():
    source = program(
        f"{IMPORTS}from torchvision import datasets, transforms\n"
        + reading("batch_size=4", 'datasets.MNIST("data")')
    )
    (finding,) = found(source, "collate-bad-type")
    assert 'MNIST("data", transform=transforms.ToTensor())' in fixed(source, finding.fixes[0])


@pytest.mark.parametrize(
    ("options", "count"),
    [("num_workers=2", 1), ("pin_memory=True", 1), ("num_workers=0", 0), (SPAWN, 0)],
)
def test_samples_on_the_gpu(options, count):
    dataset = "torch.utils.data.TensorDataset(torch.ones(4, 2).cuda())"
    assert (
        len(found(script("return i", reading(options, dataset)), "cuda-in-forked-worker")) == count
    )


def test_an_error_that_another_rule_knows_is_not_a_dataset_error(tmp_path):
    source = script("return torch.ones(2, 3).t().view(-1)", reading("num_workers=1"))
    assert Project(tmp_path, source).crash().rule == "view-non-contiguous"


@pytest.mark.parametrize(
    ("library", "error"),
    [
        ("site-packages/torch/utils/data/dataloader.py", "KeyboardInterrupt"),
        ("socket.py", "OSError: [Errno 24] Too many open files"),
        ("multiprocessing/reduction.py", "AttributeError: Can't pickle local object 'f'"),
        ("multiprocessing/connection.py", "BrokenPipeError: [Errno 32] Broken pipe"),
    ],
)
def test_look_alikes_get_no_advice(library, error, tmp_path):
    log = (
        'Traceback (most recent call last):\n  File "app.py", line 1, in <module>\n    go()\n'
        f'  File "/usr/lib/python3.11/{library}", line 9, in _try_get_data\n    wait()\n{error}\n'
    )
    assert {f.rule for f in Project(tmp_path, "").explain(log)} <= {"unrecognized-error"}


def test_padding_reaches_every_loader_of_the_dataset(tmp_path):
    both = f"{reading('batch_size=2')}\n{reading('batch_size=4')}"
    project = Project(tmp_path, script("return torch.ones(i + 1, 3), i", both))
    finding = project.crash()
    assert "[1, 3] and [2, 3]" in finding.message
    project.apply(finding.fixes[0])
    project.assert_runs()


def test_traceback_finds_a_missing_branch_that_source_cannot_prove(tmp_path):
    source = script("if self.extra == 'train':\n    return i", reading("", "Data(eval('1'))"))
    project = Project(tmp_path, source)
    assert found(source, "collate-bad-type") == []
    assert project.text_at(project.crash().span) == "if self.extra == 'train':"
