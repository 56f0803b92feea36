"""Arrays beside real NumPy, read through the tensors that they become."""

import random

import numpy as np
import pytest

from tests.support.analysis import MAIN, always_raises, trace_of
from tests.support.reality import claims_in, contradictions, run_recording
from torchpit.facts.faults import Fault
from torchpit.facts.faults.data import ArrayFromTensorOnGpu, ArrayFromTensorWithGrad, NegativeStride
from torchpit.facts.shapes import settled

HEADER = """import os
import numpy as np
import torch
from torch.utils.data import DataLoader
rng = np.random.default_rng(0)
a = np.ones((2, 3, 4), dtype=np.float32)
u = np.ones((4, 6, 3), "uint8")
m = np.ones((3, 4))
v = np.arange(4)
"""
FULLY_KNOWN = """
np.zeros(3); np.empty([2, 3], dtype=int); np.full((2, 2), 7); np.full(2, 0.5); np.eye(3)
np.zeros_like(u); np.ones_like(a, dtype=bool); np.full_like(v, 2); np.arange(2, 11, 3)
np.linspace(0, 1, 7); np.array([[1, 2], [3, 4.0]]); np.array([True, False]); np.array([m, m])
np.array([i for i in range(100)]); np.asarray(a, dtype=m.dtype); np.float32(m); np.array(a[0, 0, 0])
np.random.rand(2, 3); np.random.randn(5); np.random.randint(0, 5, (2, 2)); np.random.permutation(6)
np.random.randint(9, size=3, dtype=np.uint8); np.random.normal(0, 1, a.shape); rng.choice(v, (2, 2))
rng.random((2, 5), dtype=np.float32); rng.integers(3, size=4); rng.uniform(size=(1, 2))
np.random.RandomState(1).poisson(2.0, (3, 2)); np.random.choice(5, 3); rng.permutation(m)
u / 255; u / 255.0; u * 2; a / 255.0; 1 - a; a + m; a * v; u + v[:3]; a / np.sqrt(2); a / a.max()
a - [1, 2, 3, 4]; a * np.float32(2); a * np.random.rand(); v**2; v // 2; v * 0.5; -v; m > 0
(m > 0) & (m < 2); (m > 0) * 2; np.exp(v); np.sqrt(u); np.abs(a); np.log1p(a); np.maximum(a, 0)
np.clip(a, 0, 1); u.clip(0, 9); np.round(m, 2); np.where(m > 0, 1, 0); np.where(a > 0, a, 0.0)
u.astype(np.float32); m.astype("int32"); m.astype(float); a.T.astype(np.float64); a.T.copy()
a.sum(0); a.mean(axis=(1, 2), keepdims=True); u.mean(-1); np.std(m, axis=0); m.argmax(1)
(m > 0).sum(1); np.linalg.norm(m, axis=1); np.cumsum(m); np.argsort(m); m @ m.T; a.dot(v)
a.reshape(-1, 4); a.reshape((6, 4)); np.reshape(a, (4, -1)); a.flatten(); a.T.ravel()
u.transpose(2, 0, 1); u.transpose((2, 0, 1)) / 255; np.transpose(u, (1, 0, 2)); m.transpose()
a.swapaxes(0, 1); np.moveaxis(u, -1, 0); np.expand_dims(m, 1); m[None].squeeze(); a.T
a[0]; a[:, 1:]; a[..., ::2]; m[:, np.newaxis]; a[1, :, 2]; a[v[:2]]; a[:, [0, 1]]; m[[0, 1], [1, 2]]
a[::-1].copy(); np.ascontiguousarray(u[:, :, ::-1]); np.flip(u, 1).astype(np.float32); m[::-1] + 1
np.rot90(u).copy(); a[::-1][::-1]; a[::-1][0]; np.array(m[:, ::-2]); np.fliplr(np.fliplr(m))
np.stack([m, m], 1); np.concatenate([a, a], axis=-1); np.concatenate((v, m[0])); np.vstack([m, v])
np.hstack([m, m]); np.column_stack([v, v]); np.stack([m for _ in range(99)]); np.tile(v, (2, 2))
np.repeat(m, 2, axis=0); np.pad(m, 1); np.pad(m, ((0, 1), (2, 2))); np.roll(m, 1); np.triu(m)
torch.ones(2, 3).t().numpy(); np.array(torch.ones(2).long()); np.zeros((len(u), m.size, a.ndim))
"""
EXPRESSIONS = [e for line in FULLY_KNOWN.strip().split("\n") for e in line.split("; ")]


def outcome(source):
    """What the analysis says of `t`, its faults, and the real `t` or the real error."""
    trace = trace_of(source)
    claim = next(f for (_, name), f in claims_in([trace], MAIN).items() if name == "t")
    try:
        real = next(r for (_, name), r in run_recording(source).items() if name == "t")[0]
    except (ValueError, RuntimeError, IndexError, TypeError) as error:
        real = error
    return claim, list(trace.events(Fault)), real


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_shape_and_dtype_are_those_of_numpy(expression):
    claim, faults, real = outcome(f"{HEADER}t = torch.from_numpy({expression})")
    assert faults == []
    assert (settled(claim.shape), claim.dtype and claim.dtype.name) == (real.shape, real.dtype)
    assert contradictions(claim, real) == []


def test_every_pair_of_dtypes_combines_as_in_numpy():
    names = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
    others = [*(f"np.ones(2, '{name}')" for name in names), "np.float32(1)", "True", "2", "2.0"]
    sums = [f"np.ones(2, '{name}') {sign} {o}" for name in names for o in others for sign in "*/"]
    source = HEADER + "".join(f"t = torch.from_numpy({one})\n" for one in sums)
    claims = [f for (_, name), f in claims_in([trace_of(source)], MAIN).items() if name == "t"]
    assert [claim.dtype.name for claim in claims] == [eval(one).dtype.name for one in sums]


STEPS = """
x[::-1]; x[:, ::-1]; x[..., ::-1]; x[0]; x[:, 1]; x[..., 0]; x[None]; x[1:]; x[::2]; x[2:0:-1]; x.T
np.flip(x); np.flip(x, -1); np.flipud(x); np.rot90(x); np.rot90(x, 2); np.rot90(x, 3); x.copy()
x.transpose(2, 0, 1); x.swapaxes(0, 1); np.expand_dims(x, 0); x.reshape(-1); x * 2; x.astype(float)
np.asarray(x); np.ascontiguousarray(x); x[[0, 1]]; x[:, [0, 1]]; x.sum(0); np.stack([x, x]); x > 0
np.concatenate([x, x], -1); np.pad(x, 1); np.tile(x, 2); np.repeat(x, 2, 0); np.roll(x, 1, 0)
np.where(x > 0, x, 0); np.round(x); np.zeros_like(x); x + x.max(0); np.clip(x, 0, 1); np.array([x, x])
"""


@pytest.mark.parametrize("start", ["np.ones((3, 4, 5))", "np.asarray(eval('np.ones((3, 4, 5))'))"])
def test_chains_of_operations_claim_nothing_false(start):
    steps = [step for line in STEPS.strip().split("\n") for step in line.split("; ")]
    chance, caught = random.Random(0), 0
    for _ in range(150):
        chain = "".join(f"x = {step}\n" for step in chance.choices(steps, k=3))
        source = f"import numpy as np, torch\nx = {start}\n{chain}t = torch.from_numpy(x)"
        claim, faults, real = outcome(source)
        if isinstance(real, Exception):
            caught += bool(faults) and "negative" in str(real)
        else:
            assert (faults, contradictions(claim, real)) == ([], []), source
    assert caught > 10


def test_samples_of_arrays_and_scalars_keep_their_dtype():
    source = f"""{HEADER}
class Rows:
    def __len__(self):
        return 2
    def __getitem__(self, i):
        return u[i].T, m[i, 0], a[i].mean(), v[i], float(a[i, 0, 0])
p, q, r, s, t = next(iter(DataLoader(Rows(), 2)))
"""
    seen = run_recording(source)
    claims = {at: f for at, f in claims_in([trace_of(source)], MAIN).items() if at[1] in "pqrst"}
    assert len(claims) == 5
    for at, claim in claims.items():
        assert claim.dtype.name == seen[at][0].dtype
        assert contradictions(claim, seen[at][0]) == []


@pytest.mark.parametrize(
    ("lines", "is_certain"),
    [
        ("t = torch.from_numpy(u[:, :, ::-1].transpose(2, 0, 1))", True),
        ("t = torch.tensor(np.flip(m, 0))", True),
        ("t = torch.as_tensor(np.rot90(m))", True),
        ("t = torch.FloatTensor(a[::-1])", True),
        ("t = next(iter(DataLoader([m[::-1]])))", True),
        ("t = torch.from_numpy(eval('u')[:, :, ::-1].transpose(2, 0, 1))", True),
        ("if os.sep:\n    m = np.fliplr(m)\nt = torch.from_numpy(m[1:])", False),
    ],
)
def test_a_reversed_view_cannot_become_a_tensor(lines, is_certain):
    _, [fault], real = outcome(HEADER + lines)
    assert isinstance(fault, NegativeStride)
    assert always_raises(fault) == is_certain
    assert any(word in fault.reversed_by.site.text for word in ("::-1", "flip", "rot90"))
    assert "is negative" in str(real)


@pytest.mark.parametrize(
    "lines",
    [
        "if os.sep:\n    m = m[::-1]\nif os.sep:\n    m = m.copy()\nt = torch.from_numpy(m)",
        "m = m[::-1]\nif min(m.strides) < 0:\n    m = m.copy()\nt = torch.from_numpy(m)",
        "t = torch.tensor([m[0, ::-1].tolist()])",
        "w = torch.ones(2, requires_grad=True)\nt = torch.from_numpy(w.detach().numpy())",
        "t = torch.ones(2, requires_grad=True)\nt.numpy(force=True)",
        "t = torch.ones(2, requires_grad=True)\nwith torch.no_grad():\n    t.numpy(), np.array(t)",
    ],
)
def test_legal_conversions_have_no_fault(lines):
    _, faults, real = outcome(HEADER + lines)
    assert faults == []
    assert not isinstance(real, Exception)


@pytest.mark.parametrize(
    "use",
    ["t.numpy()", "np.array(t)", "np.exp(t)", "np.mean([t.sum(), t.sum()])", "np.stack([t, t])"],
)
def test_numpy_cannot_read_a_tensor_that_requires_grad(use):
    _, [fault], real = outcome(f"{HEADER}t = torch.ones(2, requires_grad=True) * 2\n{use}")
    assert isinstance(fault, ArrayFromTensorWithGrad)
    assert "requires grad" in str(real)


@pytest.mark.parametrize("use", ["plt.plot([t.sum()])", "plt.subplots(1, 2)[1][0].imshow(t)"])
def test_plots_read_tensors_as_numpy_does(use):
    source = f"{HEADER}import matplotlib.pyplot as plt\nt = torch.ones(2, 2, requires_grad=True)\n"
    assert [type(f) for f in trace_of(source + use).events(Fault)] == [ArrayFromTensorWithGrad]


@pytest.mark.parametrize(
    ("device", "is_certain"),
    [("'meta'", True), ("'cuda'", True), ("'cuda' if torch.cuda.is_available() else 'cpu'", False)],
)
def test_numpy_cannot_read_a_tensor_on_a_gpu(device, is_certain):
    source = f"{HEADER}t = torch.ones(2).to({device})\nt.cpu().numpy()\nt.numpy()"
    [fault] = trace_of(source).events(Fault)
    assert isinstance(fault, ArrayFromTensorOnGpu)
    assert (always_raises(fault), fault.site.text) == (is_certain, "t.numpy()")


def test_the_neighbours_of_numpy_give_partly_known_arrays():
    source = f"""{HEADER}import cv2
from sklearn.model_selection import train_test_split
picture = cv2.resize(cv2.cvtColor(cv2.imread(os.sep), cv2.COLOR_BGR2RGB), (8, 6))
p = torch.from_numpy(picture)
q = torch.from_numpy(train_test_split(a, v)[1])
r = torch.from_numpy(np.loadtxt(os.sep))
s = torch.from_numpy(np.load(os.sep))
"""
    claims = {name: facts for (_, name), facts in claims_in([trace_of(source)], MAIN).items()}
    assert (claims["p"].shape, claims["p"].dtype.name) == ((6, 8, 3), "uint8")
    assert (claims["q"].shape[1:], claims["q"].dtype.name) == ((3, 4), "float32")
    assert claims["r"].dtype.name == np.loadtxt(["1 2"]).dtype.name
    assert (claims["s"].dtype, claims["s"].device.kind) == (None, "cpu")
