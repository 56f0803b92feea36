"""Each row of torch's and each rewrite is compared with real torch."""

import importlib
import inspect
import re
import warnings

import pytest
import torch

from tests.support.analysis import MAIN, fixed, program, snapshot_of
from tests.support.project import Project
from torchpit.check.analyzer import check
from torchpit.project.settings import Settings
from torchpit.rulekit import Severity
from torchpit_rules.installation.deprecated_api.keywords import KEYWORDS
from torchpit_rules.installation.deprecated_api.table import NAMES

INSTALLED = tuple(map(int, torch.__version__.split(".")[:2]))
TORCH_ROWS = {name: row for name, row in NAMES.items() if not name.startswith("torchvision")}
INPUTS = """
torch.manual_seed(0)
a = torch.randn(3, 3)
spd, v, image = a @ a.T + torch.eye(3), torch.rand(3), torch.rand(1, 1, 3, 3)
w = torch.rand(3, requires_grad=True) * 2
packed, pivots = torch.linalg.lu_factor(spd)
def double(ctx, x): return x * 2
"""
# Calls that still run, so that old and new can be compared.
CALLS = """
torch.qr(a)
a.qr(True)
torch.qr(a, some=False)
torch.cholesky(spd)
torch.cholesky(spd, upper=False)
(spd + spd).cholesky(True)
torch.lu(spd)
torch.lu(torch.zeros(2, 2))
spd.lu(get_infos=True)
torch.cholesky(spd.triu(), upper=True)
torch.lu_solve(a, packed, pivots)
torch.chain_matmul(a, spd)
torch.chain_matmul(a, spd, a)
torch.chain_matmul(a, spd, a, a)
torch.range(1, 4)
torch.meshgrid(v)
torch.meshgrid(v, v + 1)
torch.meshgrid(v, v + 1, v)
F.upsample(image, scale_factor=2)
F.upsample_nearest(image, 5)
F.upsample_bilinear(image, scale_factor=2)
nn.init.xavier_uniform(a)
nn.NLLLoss2d()(a, torch.tensor([0, 1, 2]))
torch.cuda.amp.autocast(False).fast_dtype
torch.cpu.amp.autocast(dtype=torch.float16).fast_dtype
torch.autocast('cpu', torch.float16)(lambda: torch.cpu.amp.autocast().fast_dtype)()
torch.cuda.amp.GradScaler(enabled=False).is_enabled()
torch.cpu.amp.GradScaler(8.0).get_scale()
torch.cuda.amp.custom_fwd(cast_inputs=torch.float32)(double)(nn.Module(), v)
(lambda wrap: wrap(double)(nn.Module(), v))(torch.cuda.amp.custom_fwd)
torch.cuda.amp.custom_bwd(double).__name__
(lambda wrap: wrap(double).__name__)(torch.cuda.amp.custom_bwd)
torch.get_autocast_gpu_dtype()
torch.get_autocast_cpu_dtype()
torch.is_autocast_cpu_enabled()
torch.set_autocast_gpu_dtype(torch.float16)
torch.set_autocast_cpu_dtype(torch.bfloat16)
torch.set_autocast_cpu_enabled(False)
torch.has_cuda
torch.has_mps
torch.has_cudnn
torch.has_mkldnn
nn.MSELoss(size_average=False)(a, spd)
F.l1_loss(a, spd, size_average=True)
F.mse_loss(a, spd, reduce=False)
nn.L1Loss(reduce=True)(a, spd)
nn.Hardtanh(min_value=-0.5)(a)
nn.Hardtanh(max_value=0.5)(a)
F.gumbel_softmax(a, eps=1e-3)
torch.autograd.grad(w.sum(), w, only_inputs=False)
torch.autograd.backward(w, grad_variables=v)
""".strip().splitlines()


def findings(source, version=INSTALLED, **modules):
    settings = Settings(select=("deprecated-api",), torch_version=version)
    report = check(snapshot_of(source, **modules), [MAIN], settings)
    assert report.failures == []
    return report.findings


def rewritten(source):
    [finding] = findings(source)
    result = fixed(source, finding.fixes[0])
    assert findings(result) == []
    return result


def run(source, warning_action="ignore"):
    namespace = {}
    with warnings.catch_warnings():
        warnings.filterwarnings(warning_action, ".*(deprecated|upcoming release)")
        exec(source, namespace)
    return namespace["result"]


def resolved(dotted):
    found, *rest = dotted.split(".")
    found = importlib.import_module(found)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for part in rest:
            if hasattr(found, part):
                found = getattr(found, part)
                continue
            try:
                found = importlib.import_module(f"{getattr(found, '__name__', '?')}.{part}")
            except ImportError:
                return None
    return found


def assert_same(new, old):
    if isinstance(old, torch.Tensor):
        torch.testing.assert_close(new, old)
        assert new.requires_grad == old.requires_grad
    elif isinstance(old, tuple):
        for pair in zip(new, old, strict=True):
            assert_same(*pair)
    else:
        assert new == old


@pytest.mark.parametrize("name", TORCH_ROWS)
def test_row_agrees_with_torch(name):
    row, found = NAMES[name], resolved(name)
    if row.is_stub and row.removed <= INSTALLED:
        with pytest.raises(RuntimeError, match="now removed"):
            found(torch.eye(2), *[torch.eye(2)] * name.endswith(("solve", "lstsq")))
    else:
        assert (found is None) == (row.removed is not None and row.removed <= INSTALLED)
    for replacement in re.findall(r"`(torch(?:\.\w+)+)", row.advice) + [row.new] * bool(row.new):
        assert resolved(replacement) is not None, replacement


@pytest.mark.parametrize("name", NAMES)
def test_row_is_found_in_source(name):
    owner, _, last = name.rpartition(".")
    receivers = {"torch.Tensor": "torch.ones(2)", "torch.nn.Module": "nn.Linear(1, 1)"}
    row = NAMES[name]
    if owner in receivers:
        use = f"{receivers[owner]}.{last}()"
    elif row.is_module or (row.removed and not row.is_stub):
        use = f"from {owner} import {last}"
    else:
        use = f"import {name.partition('.')[0]}\n{name}()"
    [finding] = findings(program(use), (2, 99))
    assert last in finding.message
    assert finding.severity is (Severity.ERROR if row.removed else Severity.INFO)


@pytest.mark.parametrize("call", CALLS)
def test_rewrite_computes_the_same_without_a_warning(call):
    source = program(f"{INPUTS}result = {call}\n")
    assert_same(run(rewritten(source), "error"), run(source))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("torch.symeig(spd.triu(), eigenvectors=True)[0]", "torch.linalg.eigvalsh(spd)"),
        ("spd.triu().symeig(True, True)[0]", "torch.linalg.eigvalsh(spd)"),
        ("torch.symeig(spd.tril(), True, upper=False)[0]", "torch.linalg.eigvalsh(spd)"),
        ("torch.matrix_rank(spd)", "torch.tensor(3)"),
    ],
)
def test_rewrite_of_a_removed_function(call, expected):
    source = program(f"{INPUTS}result = {call}\n")
    assert_same(run(rewritten(source)), run(program(f"{INPUTS}result = {expected}")))


def test_every_rewrite_has_a_sample():
    samples = " ".join([*CALLS, "symeig matrix_rank"])
    assert [
        n for n, r in TORCH_ROWS.items() if r.rewrites and n.split(".")[-1] not in samples
    ] == []


@pytest.mark.parametrize(
    ("keyword", "callee"),
    [
        ("verbose", "torch.optim.lr_scheduler.StepLR"),
        ("optimize", "torch.jit.script"),
        ("check_reduction", "torch.nn.parallel.DistributedDataParallel.__init__"),
        ("broadcast_buffers", "torch.nn.parallel.DistributedDataParallel.__init__"),
        ("pin_memory_device", "torch.utils.data.DataLoader"),
        ("use_cuda", "torch.autograd.profiler.profile"),
        ("return_lse", "torch.nn.attention.flex_attention.flex_attention"),
    ],
)
def test_keyword_without_a_sample_agrees_with_torch(keyword, callee):
    [row] = KEYWORDS[keyword]
    assert re.match(row.callees, callee)
    assert (keyword in inspect.signature(resolved(callee)).parameters) == (row.removed is None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("resnet50(pretrained=True)", 'resnet50(weights="IMAGENET1K_V1")'),
        (
            "detection.keypointrcnn_resnet50_fpn(pretrained='legacy')",
            'detection.keypointrcnn_resnet50_fpn(weights="COCO_LEGACY")',
        ),
        ("vgg16(pretrained=False)", "vgg16(weights=None)"),
        ("vgg16(pretrained=a or b)", 'vgg16(weights="IMAGENET1K_V1" if a or b else None)'),
        ("detection.ssd300_vgg16(pretrained=True)", 'detection.ssd300_vgg16(weights="COCO_V1")'),
    ],
)
def test_pretrained_keeps_the_weights_that_it_meant(old, new):
    start = "from torchvision import models\nnet = models."
    assert rewritten(start + old) == start + new


@pytest.mark.parametrize(
    "call",
    [
        "torch.qr(a, some=flag)",
        "torch.qr(*pair)",
        "torch.qr(a,  # tall\n True)",
        "torch.symeig(a)",
        "F.mse_loss(a, a, size_average=False, reduce=False)",
        "F.mse_loss(a, a, size_average=flag)",
        "F.mse_loss(a, a, False, reduce=False)",
        "nn.L1Loss(True, reduce=False)",
    ],
)
def test_no_rewrite_where_the_meaning_is_in_doubt(call):
    [finding] = findings(program(f"a = torch.eye(2)\n{call}"))
    assert finding.fixes == ()


@pytest.mark.parametrize("name", ["ToTensor", "ConvertImageDtype"])
def test_a_rewrite_that_differs_for_some_inputs_is_left_to_a_person(name):
    [finding] = findings(f"from torchvision.transforms import v2\nv2.{name}()")
    assert [fix.is_workaround for fix in finding.fixes] == [True]


def test_the_version_decides():
    source = program("torch.symeig(torch.eye(2))")
    severities = [[f.severity for f in findings(source, v)] for v in ((1, 8), (1, 13), (2, 0))]
    assert severities == [[], [Severity.INFO], [Severity.ERROR]]


@pytest.mark.parametrize(
    "source",
    [
        "from torch.nn.init import normal as fill\nfill(weight)",
        "import torch.nn.init as start\nstart.normal(weight)",
        "import torch\nstart = torch.nn.init\nfill = start.normal\nfill(a)\nfill(b)",
        "from torchvision import models\nbuild = models.resnet18\nbuild(pretrained=True)",
        "import torch\ndef never_called(x):\n    for _ in range(3):\n        torch.qr(x)",
        "from torch.cuda.amp import custom_bwd\n@custom_bwd\ndef backward(ctx): ...",
        "from torchvision.transforms import Scale\nScale(3)\nScale(4)",
        "import torch._six\nbest = torch._six.inf",
    ],
)
def test_one_finding_through_any_alias(source):
    assert len(findings(source)) == 1


@pytest.mark.parametrize(
    "source",
    [
        "import numpy as np\nnp.linalg.qr(a)\nnp.ones(2).resize(3)\nimage.resize(3)",
        "import timm\ntimm.create_model('resnet18', pretrained=True)",
        "from torch import qr\ndef own(qr):\n    return qr(1)",
        "import torch\nif torch.__version__ < '1.9':\n    torch.solve(b, a)",
        "import torch\ndef f(a):\n    if hasattr(torch, 'linalg'):\n        return 1\n    torch.eig(a)",
        "import torch\ntorch.cross(a, b, 1)\ntorch.meshgrid(*axes, indexing='xy')",
    ],
)
def test_look_alikes_and_fallbacks_are_left_alone(source):
    assert findings(source) == []


@pytest.mark.parametrize(
    "call",
    [
        "torch.autograd.Variable(v)",
        "torch.norm(a)",
        "torch.svd(a)",
        "v.ger(v)",
        "nn.UpsamplingNearest2d(2)",
    ],
)
def test_what_torch_does_not_warn_of_is_not_reported(call):
    source = program(f"{INPUTS}result = {call}\n")
    assert run(source, "error") is not None
    assert findings(source) == []


def test_a_deprecation_warning_is_only_info(tmp_path):
    project = Project(tmp_path, program("nn.init.normal(torch.ones(2))\n"))
    [finding] = project.explain(project.run().output)
    assert (finding.rule, finding.severity) == ("deprecated-api", Severity.INFO)
    assert project.text_at(finding.span) == "nn.init.normal"
