"""A safe fix changes nothing for a caller that works, and turns no crash into a wrong result.

Each case is a library, the caller that the analysis sees, and callers that it does not see.
"""

import ast
import textwrap
from typing import NamedTuple

import pytest

from tests.support.analysis import findings_in, program
from tests.support.fixing import fix_project
from tests.support.project import Project
from torchpit.rulekit.catalogue import all_rules

NUMPY = "import numpy as np\n"
DEVICE = 'device = "cuda" if torch.cuda.is_available() else "cpu"\n'


class Case(NamedTuple):
    rule: str
    library: str
    seen: str
    unseen: str
    written: str | None  # by plain `--fix`; None if it has to leave the library alone
    error: str | None = None  # that the library's last line raises on a GPU


STRIDED = """
    for x in torch.arange(24.0).view(2, 3, 4), torch.arange(48.0).view(2, 3, 8)[..., ::2]:
        result = f(x)
        print(result, result.stride())
        result.zero_()
        print(x)
"""
TRANSPOSED = "f(torch.ones(2, 4, 3).transpose(1, 2))"
WITH_GRAD = "f(torch.ones(3, requires_grad=True) * 2)"
ON_DEVICE = DEVICE + "f(torch.ones(3, device=device))"
ANY_TYPE = "for x in torch.ones(2), np.ones(2), [1.0, 2.0], (3, 4), 5.0:\n    print(f(x))"
TENSORS = "for x in torch.ones(2), torch.arange(3):\n    print(f(x), x)"
RANKS = """
    for shape in (6,), (2, 3), (1, 2, 3), (1, 2, 3, 1):
        print(f(torch.arange(6.0).view(shape)))
"""
PACK = "def f(x, lengths):\n    return nn.utils.rnn.pack_padded_sequence(x, {})"
LENGTHS = "'lengths' argument should be a 1D CPU int64 tensor, but got 1D cuda:0 Long tensor"

VIEW, GRAD, GPU = "view-non-contiguous", "numpy-requires-grad", "numpy-on-gpu"
DIM = "implicit-softmax-dim"
CASES = {
    "view read at once": Case(
        VIEW, "def f(x):\n    return x.view(-1) * 2", TRANSPOSED, STRIDED, "x.contiguous().view"
    ),
    "view read through a variable": Case(
        VIEW,
        "def f(x):\n    rows = x.view(2, -1)\n    scale = x.size(0)\n    return rows.sum(1) * scale",
        TRANSPOSED,
        STRIDED,
        "x.reshape(2, -1)",
    ),
    "view of the function's own result": Case(
        VIEW,
        "def f(x):\n    y = x.exp()\n    y = y.squeeze()\n    return y.view(2, -1)",
        TRANSPOSED,
        STRIDED,
        "y.reshape(2, -1)",
    ),
    "view whose strides a later view needs": Case(
        VIEW,
        "def f(x):\n    return x.view(x.size(0), -1) + 1",
        TRANSPOSED,
        "print(f(torch.arange(6.0).view(2, 3).t()).t().view(-1))",
        "x.reshape(",
    ),
    "view returned": Case(VIEW, "def f(x):\n    return x.view(-1)", TRANSPOSED, STRIDED, None),
    "view passed on": Case(
        VIEW,
        "def f(x, use=print):\n    use(x.view(-1))",
        TRANSPOSED,
        "x = torch.ones(4)\nf(x[::2], torch.zero_)\nprint(x)",
        None,
    ),
    "view read after a callback": Case(
        VIEW,
        "def f(x, step=list):\n    flat = x.view(-1)\n    step()\n    return flat.sum()",
        TRANSPOSED,
        "x = torch.ones(4)\nprint(f(x[::2], x.zero_))",
        None,
    ),
    "view written in a branch that the caller in sight skips": Case(
        VIEW,
        "def f(x, clear=False):\n    flat = x.view(-1)\n    if clear:\n        flat.zero_()",
        TRANSPOSED,
        "x = torch.ones(4)\nf(x[::2], clear=True)\nprint(x)",
        None,
    ),
    "view as another dtype": Case(
        VIEW,
        "def f(x, how):\n    return x.view(how).sum()",
        "f(torch.ones(2, 3).t(), (6,))",
        "print(f(torch.ones(2), torch.int32), f(np.ones(2), np.int64))",
        None,
    ),
    "array printed": Case(
        GRAD, "def f(x):\n    print(x.numpy().max())", WITH_GRAD, TENSORS, "x.detach().numpy()"
    ),
    "array of any argument printed": Case(
        GRAD,
        "def f(x):\n    x = np.asarray(x)\n    print(x.mean())",
        WITH_GRAD,
        ANY_TYPE,
        "x.detach() if torch.is_tensor(x) else x",
    ),
    "array of an item": Case(
        GRAD,
        "def f(x):\n    print(np.asarray(x[0]))",
        WITH_GRAD,
        "f([1.0])\nf(np.ones((2, 2)))",
        None,
    ),
    "array returned": Case(GRAD, "def f(x):\n    return np.sqrt(x)", WITH_GRAD, ANY_TYPE, None),
    "array written": Case(GRAD, "def f(x):\n    x.numpy().fill(0)", WITH_GRAD, TENSORS, None),
    "list printed": Case(
        GRAD,
        "def f(x):\n    print(np.mean(x))",
        "f([torch.ones((), requires_grad=True) * 2])",
        ANY_TYPE.replace("torch.ones(2), ", ""),
        None,
    ),
    "copy of the function's own result": Case(
        GPU, "def f(x):\n    return x.argmax(0).numpy()", ON_DEVICE, TENSORS, ".cpu().numpy()"
    ),
    "copy of any argument read at once": Case(
        GPU,
        "def f(x):\n    return np.asarray(x) == 1",
        ON_DEVICE,
        ANY_TYPE,
        "x.cpu() if torch.is_tensor(x) else x",
    ),
    "copy returned": Case(GPU, "def f(x):\n    return x.numpy()", ON_DEVICE, TENSORS, None),
    "copy written": Case(GPU, "def f(x):\n    x.numpy()[0] = 7", ON_DEVICE, TENSORS, None),
    "softmax of a fixed rank": Case(
        DIM, "def f(x):\n    return F.softmax(x.view(-1, 3))", "f(torch.ones(3))", RANKS, "dim=1"
    ),
    "softmax of a sample": Case(
        DIM, "def f(x):\n    return F.softmax(x)", "f(torch.ones(3))", RANKS, None
    ),
    "softmax of a batch": Case(DIM, "f = nn.Softmax()", "f(torch.ones(2, 3))", RANKS, None),
    "lengths of any type": Case(
        "sequence-lengths",
        PACK.format("lengths"),
        "",
        "for n in [2, 1], np.array([2, 1]), torch.tensor([2, 2]):\n    print(f(torch.eye(2), n))",
        "torch.as_tensor(lengths).cpu()",
        LENGTHS,
    ),
    "lengths that are a tensor": Case(
        "sequence-lengths",
        PACK.format("torch.sum(lengths, 1)"),
        "",
        "print(f(torch.eye(2), torch.tensor([[1, 1], [1, 0]])))",
        "torch.sum(lengths, 1).cpu()",
        LENGTHS,
    ),
    "inference mode": Case(
        "inference-tensor-in-autograd",
        "def f(x):\n    with torch.inference_mode():\n        x += 1\n        return x * 2",
        "nn.Linear(2, 1)(f(torch.ones(2))).backward()",
        "print(f(f(torch.ones(2))))",
        None,
    ),
}


def caller(code):
    quiet = "import warnings\nfrom library import f\nwarnings.simplefilter('ignore')\n"
    return program(NUMPY + quiet + textwrap.dedent(code) + "\n")


def finding_for(case, project, library):
    findings = project.check()
    if case.error is not None:
        *_, code = lines = library.splitlines()
        frame = f'  File "{project.folder / "library.py"}", line {len(lines)}, in f\n{code}\n'
        log = f"Traceback (most recent call last):\n{frame}RuntimeError: {case.error}\n"
        findings = project.explain(log)
    (finding,) = (finding for finding in findings if finding.rule == case.rule)
    return finding


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_unseen_callers_compute_the_same(case, tmp_path):
    library = program(f"{NUMPY}{case.library}\n")

    def fresh():
        return Project(tmp_path, caller(case.seen), library=library, unseen=caller(case.unseen))

    project = fresh()
    before = project.run("unseen")
    assert before.status == 0, before.output
    fixes = finding_for(case, project, library).fixes
    assert any(fix.safe for fix in fixes) == (case.written is not None)
    for index, fix in enumerate(fix for fix in fixes if fix.safe):
        project = fresh()
        project.apply(fix)
        assert project.run("unseen") == before, fix.title
        project.assert_runs()
        if index == 0:
            assert fix is fixes[0]
            assert case.written in (tmp_path / "library.py").read_text()
    if case.error is None:
        repairs = fix_project(fresh())
        assert [repair.finding.rule for repair in repairs] == [case.rule] * bool(case.written)


def can_mark_safe(path):
    calls = (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call))
    return any(
        any(keyword.arg == "safe" for keyword in call.keywords)
        or (ast.unparse(call.func) == "Fix" and len(call.args) > 2)
        for call in calls
    )


def test_each_rule_with_a_safe_fix_has_callers_here():
    owners = {entry.folder: entry.name for entry in all_rules()}
    root = next(iter(owners)).parent.parent
    sources = (path for path in root.rglob("*.py") if "examples" not in path.parts)
    marking = {owners.get(path.parent, str(path)) for path in sources if can_mark_safe(path)}
    assert marking == {case.rule for case in CASES.values() if case.written}


@pytest.mark.parametrize(
    "write",
    [
        "torch.add(torch.ones(6), 1, out=x.view(-1))",
        "np.copyto(x.view(-1).numpy(), 2)",
        "cells = x.view(-1).numpy()\ncells[:2] = 5",
        "torch._foreach_add_([part.data.view(-1) for part in [x]], 1)",
        "torch.distributed.all_reduce(x.view(-1))",
    ],
)
def test_no_copy_is_offered_for_a_view_that_is_written(write):
    source = program(f"{NUMPY}x = torch.zeros(2, 3).t()\n{write}\nprint(x)\n")
    (finding,) = (finding for finding in findings_in(source) if finding.rule == VIEW)
    assert finding.fixes == ()


def test_a_proof_through_many_branches_ends():
    steps = "".join(f"    if flags[{n}]:\n        x = x.float()\n" for n in range(20))
    body = f"def f(flags):\n    x = torch.ones(2, device='cuda')\n{steps}    return np.asarray(x)\n"
    (finding,) = findings_in(program(f"{NUMPY}{body}f([False] * 20)\n"))
    assert "Add `.cpu()`" in [fix.title for fix in finding.fixes]
