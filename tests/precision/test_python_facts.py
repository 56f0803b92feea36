"""What Python and torch really do where a near guess would give a false finding."""

import collections.abc
import numbers
import runpy
import typing

import numpy as np
import pytest
import torch

from tests.support.analysis import findings_in, program, trace_of
from torchpit.facts.dims import is_different
from torchpit.facts.events.modules import Loss

ABSTRACT = [
    *(f"collections.abc.{name}" for name in collections.abc.__all__ if name != "ByteString"),
    *(f"numbers.{name}" for name in numbers.__all__),
    *(f"typing.{name}" for name in ("Sequence", "Mapping", "Callable", "List", "Tuple", "Dict")),
]
VALUES = "[1] (1,) {'a':1} 'a' 1 True 1.5 None len torch.ones(2) torch.ones(2).shape np.ones(2)"


@pytest.mark.parametrize("value", VALUES.split())
def test_an_abstract_class_agrees_with_python(value):
    source = "import collections.abc, numbers, typing\nimport numpy as np\n"
    for name in ABSTRACT:
        source += f"x = torch.ones(2 if isinstance({value}, {name}) else 1); F.l1_loss(x, x)\n"
    sizes = [loss.prediction.shape[0] for loss in trace_of(program(source)).events(Loss)]
    found = {n: size == 2 for n, size in zip(ABSTRACT, sizes, strict=True) if size in (1, 2)}
    names = {module.__name__: module for module in (collections, numbers, typing, torch)} | {
        "np": np
    }
    assert found == {name: eval(f"isinstance({value}, {name})", names) for name in found}
    assert {"typing.Sequence", "collections.abc.Iterable", "numbers.Integral"} <= set(found)


@pytest.mark.parametrize(("width", "expected"), [(6, []), (5, ["matmul-shape-mismatch"])])
def test_a_list_is_a_sequence(alarms, width, expected):
    source = f"""
        from typing import Sequence
        def blank(size):
            return torch.zeros(size if isinstance(size, Sequence) else (size, size))
        nn.Linear({width}, 1)(blank([2, 6]))
    """
    assert alarms(source) == expected


OWNERS = {
    "out of sight": ("import pandas\nowner = pandas.read_csv('a.csv')", []),
    "its own __setattr__": (
        "import hub\nclass Table:\n    def __setattr__(self, name, value):\n"
        "        self.__dict__[name] = hub.column(value)\nowner = Table()",
        [],
    ),
    "plain": ("class Table: pass\nowner = Table()", ["unregistered-parameter"]),
}


@pytest.mark.parametrize(("owner", "expected"), OWNERS.values(), ids=OWNERS)
def test_an_owner_may_convert_a_list(alarms, owner, expected):
    assert alarms(f"{owner}\nowner.parts = [nn.ReLU()]\nowner.parts.apply(print)\n") == expected


def test_a_layer_stays_itself_on_an_owner_out_of_sight(alarms):
    source = "import hub\nnet = hub.load()\nnet.fc = nn.Linear(4, 2)\nnet.fc(torch.ones(3, 5))\n"
    assert alarms(source) == ["matmul-shape-mismatch"]


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [("int['n d']", []), ("bool['n d']", []), ("int", ["not-a-tensor"])],
)
def test_a_subscripted_number_is_no_number(alarms, annotation, expected):
    source = f"def project(rows: {annotation}):\n    return nn.Embedding(4, 2)(rows * 2)\n"
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("shape", "expected"), [("1, 2, 9, 9, 9", []), ("2, 9, 9", ["input-rank-mismatch"])]
)
def test_a_kernel_size_that_only_the_padding_shows_to_be_a_number(alarms, shape, expected):
    source = f"""
        import hub
        side = hub.option("side")
        margin = (side - 1) // 2
        nn.Conv3d(2, 4, side, padding=(margin, margin, margin))(torch.ones({shape}))
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("target", "expected"), [("-1, 4, steps", []), ("-1, 4 * steps", ["view-non-contiguous"])]
)
@pytest.mark.parametrize("parts", ["x[:, 1:], x[:, :1]", "x[:, -1:], x[:, :-1]"])
def test_rolling_an_axis_keeps_its_size(alarms, parts, target, expected):
    source = f"""
        def rolled(rows, steps: int):
            x = torch.zeros(rows, steps, 4)
            return torch.cat([{parts}], 1).transpose(1, 2).view({target})
    """
    assert alarms(source) == expected


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("counts[picks] = 1", []),
        ("counts[picks > 0] = torch.tensor(1.0).cuda()", []),
        ("counts.index_put_((picks,), torch.ones(5))", []),
        ("counts[:] = picks", []),
        ("counts.cuda()[picks > 0] = torch.ones(1)", []),
        ("counts[picks] += 1", ["device-mismatch"]),
        ("counts[picks] = torch.ones(5).cuda()", ["device-mismatch"]),
        ("print(picks.sum() + counts.sum())", []),
        ("print(torch.stack([picks.sum(), counts.sum()]))", ["device-mismatch"]),
    ],
)
def test_what_may_cross_between_devices(alarms, statement, expected):
    source = f"counts = torch.zeros(5)\npicks = torch.arange(5).cuda()\n{statement}\n"
    assert alarms(source) == expected


@pytest.mark.parametrize("other", ["(1, 1)", "[1, 1]", "torch.Size([1, 1])", "'a'", "{}"])
def test_a_tensor_equals_no_container(alarms, other):
    assert eval(f"torch.ones(2) == {other}") is False
    assert alarms(f"if torch.ones(2) == {other} or {other} != torch.ones(2):\n    pass\n") == []


def test_a_function_that_is_given_a_module_is_not_its_method(alarms):
    source = """
        class Net(nn.Linear):
            def forward(self, x):
                return super().forward(x)
        def sample(net, x):
            return F.dropout(net(x), 0.5)
        sample(Net(3, 3), torch.ones(2, 3))
    """
    assert alarms(source) == []


def test_a_callback_may_declare_a_global_inside_a_branch(alarms):
    source = """
        import unseen
        x = torch.ones(2, 3)
        def grow(event):
            if event:
                global x
                x = torch.ones(2, 5)
        unseen.on_start(grow)
        nn.Linear(5, 1)(x)
    """
    assert alarms(source) == []


def test_the_product_of_a_shape_is_a_size(alarms):
    source = """
        import numpy as np
        t = torch.ones(100, 1)
        if np.prod(t.size()) == 1:
            t.item()
        nn.Linear(np.prod(t.shape), 2)(t.flatten())
    """
    assert alarms(source) == []
    assert alarms(source.replace("t.flatten()", "t")) == ["matmul-shape-mismatch"]


def test_a_backward_that_only_raises_returns_nothing(alarms):
    source = """
        class Fused(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, scale):
                return x * scale
            @staticmethod
            def backward(ctx, grad):
                raise NotImplementedError
                return grad
        Fused.apply(torch.ones(2), 3)
    """
    assert alarms(source) == []


@pytest.mark.parametrize(("test", "expected"), [("==", []), ("!=", ["broadcast-mismatch"])])
def test_shapes_of_unknown_rank_differ_if_their_last_sizes_do(alarms, test, expected):
    source = f"""
        x = nn.Linear(4, 8)(torch.load("x.pt"))
        y = nn.Linear(8, 16)(x)
        if x.shape {test} y.shape:
            y = y + x
    """
    assert alarms(source) == expected


REDEFINED = """
    def widen(x):
        return x
    {decorator}
    def fused(x):
        return widen(x)
    def widen(x):
        return torch.cat([x, x])
    nn.Linear(3, 1)(fused(torch.ones(3)))
"""


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_scripted_function_keeps_the_helpers_of_its_time(alarms, tmp_path):
    scripted, plain = (REDEFINED.format(decorator=one) for one in ("@torch.jit.script", ""))
    for name, source in (("scripted", scripted), ("plain", plain)):
        (tmp_path / f"{name}.py").write_text(program(source))
    runpy.run_path(str(tmp_path / "scripted.py"))
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        runpy.run_path(str(tmp_path / "plain.py"))
    assert (alarms(scripted), alarms(plain)) == ([], ["matmul-shape-mismatch"])


@pytest.mark.parametrize(
    "draw", ["random.random()", "random.uniform(0, 1)", "np.random.rand()", "np.random.uniform()"]
)
def test_a_chance_of_zero_never_comes(alarms, draw):
    source = "import random\nimport numpy as np\nif {}:\n    torch.ones(3).permute(1, 0)\n"
    for never in (f"{draw} < 0", f"0.0 > {draw}", f"{draw} > 1"):
        assert alarms(source.format(never)) == []
    for sometimes in (f"{draw} < 0.5", f"{draw} < 1", "random.uniform(-1, 1) < 0"):
        assert alarms(source.format(sometimes)) == ["dim-out-of-range"]


FRAMES = """
    from collections import deque
    frames = deque({start}, maxlen={limit})
    def observe():
        frames.append(torch.zeros(8, 8))
        return torch.stack(list(frames))
    for _ in range({steps}):
        observe()
    nn.Conv2d(4, 2, 3)(torch.stack([observe(), observe()]))
"""


@pytest.mark.parametrize(("start", "steps"), [("[]", 5), ("[]", 500), ("[torch.zeros(8, 8)] * 6", 0)])  # fmt: skip
def test_a_full_deque_keeps_its_length(alarms, start, steps):
    source = FRAMES.format(start=start, limit=4, steps=steps)
    exec(program(source), {})
    assert alarms(source) == []


def test_a_deque_with_no_limit_grows(alarms):
    source = FRAMES.format(start="[]", limit=None, steps=3)
    with pytest.raises(RuntimeError, match="equal size"):
        exec(program(source), {})
    assert alarms(source) == ["concat-shape-mismatch"]


@pytest.mark.parametrize("container", ["['all']", "('all',)", "{'all': 1}", "[]"])
@pytest.mark.parametrize("constant", ["'all'", "0", "False"])
def test_a_container_never_equals_a_constant(container, constant):
    source = f"x = torch.ones(2 if {container} == {constant} else 1); F.l1_loss(x, x)"
    [loss] = trace_of(program(source)).events(Loss)
    assert loss.prediction.shape == (2 if eval(f"{container} == {constant}") else 1,)


SPECTRAL = """
    class Spectral(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.rand(5, 5, dtype=torch.cfloat))
        def forward(self, x):
            return torch.fft.rfft(x) @ self.weight
    Spectral().{cast}(torch.ones(2, 8))
"""


def test_float_leaves_the_complex_weights_of_a_module(alarms):
    source = SPECTRAL.format(cast="float()")
    exec(program(source), {})
    assert alarms(source) == []


@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_to_casts_complex_weights_and_no_fix_drops_an_imaginary_part():
    source = program(SPECTRAL.format(cast="to(torch.float32)"))
    with pytest.raises(RuntimeError, match=r"[Cc]omplex"):
        exec(source, {})
    [finding] = findings_in(source)
    assert (finding.rule, list(finding.fixes)) == ("float-dtype-mismatch", [])


PREAMBLE = """\
import heapq, json
from collections import OrderedDict, deque
LOADED = json.loads('{"width": 3}')
class Options:
    width = 2
"""
CHANGES = [
    "q = deque([1, 2, 3]); q.popleft(); n = len(q)",
    "q = deque([1, 2, 3]); q.appendleft(5); n = q[0]",
    "q = deque([1, 2, 3], maxlen=3); q.append(4); n = q[0]",
    "s = {1, 2}; s.update([3, 4]); n = len(s)",
    "n = 2 if {1, 2} == {2, 1} else 3",
    "d = OrderedDict(a=1, b=2); d.move_to_end('a'); n = list(d.values())[0]",
    "d = dict(a=1, b=2); d.popitem(); n = len(d)",
    "d = e = dict(a=1); d |= {'b': 2}; n = len(e)",
    "n = dict({'width': 2}, **LOADED)['width']",
    "a = Options()\nfor key, value in LOADED.items(): setattr(a, key, value)\nn = a.width",
    "for key, value in LOADED.items(): setattr(Options, key, value)\nn = Options.width",
    "a = Options(); a.width = 1; a.__dict__ = LOADED; n = a.width",
    "m = nn.Module(); m.width = 2; m.__dict__.update(LOADED); n = m.width",
    "best = [1]; heapq.heappush(best, 2); n = len(best)",
    "last = []\nfor i in range(1000):\n    last.append(i)\n    last = last[-3:]\nn = len(last)",
    "seen = []\nfor i in range(1000):\n    seen = seen + [i]\nn = len(seen)",
]
SURGERIES = [
    "net._modules['head'] = nn.Identity()",
    "net.head._modules['1'] = nn.Identity()",
    "net._modules['head']._modules['1'] = nn.Identity()",
    "net.head._modules.pop('1')",
    "net.head[1]._parameters.update(nn.Linear(3, 7)._parameters)",
    "del net.head._modules['1']",
    "for name in list(net.head._modules): net.head._modules[name] = nn.Identity()",
]
NET = """\
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(2, 2)
        self.head = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 4))
    def forward(self, x):
        return self.head(self.body(x))
net = Net()
{}
n = net(torch.ones(2)).shape[0]"""


@pytest.mark.parametrize("code", [*CHANGES, *map(NET.format, SURGERIES)])
def test_a_change_to_a_container_leaves_no_stale_size(code):
    source = program(f"{PREAMBLE}{code}\nx = torch.ones(n); F.l1_loss(x, x)")
    exec(source, real := {})
    [loss] = trace_of(source).events(Loss)
    shape = loss.prediction.shape
    assert not (isinstance(shape, tuple) and is_different(shape[0], real["n"]))


def test_replacing_one_layer_by_name_keeps_the_others(alarms):
    source = NET.format(SURGERIES[0]).replace("torch.ones(2)", "torch.ones(5)")
    assert alarms(source) == ["matmul-shape-mismatch"]
