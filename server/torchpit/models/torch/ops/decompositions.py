"""`torch.linalg`: inverses, solvers and factorisations."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.facts.devices import CPU
from torchpit.facts.dims import Dim
from torchpit.facts.dtypes import Category, DType
from torchpit.facts.heap import Value
from torchpit.facts.layouts import Layout, strided, strides_in_order
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import OpenShape, Shape, unknown_dims
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import broadcast
from torchpit.models.kit.results import SAVES_NOTHING, Saves
from torchpit.models.kit.rows import Recipe, attempt, compute, op
from torchpit.models.torch.ops.products import agreed_dtype, batch_of, contract, extended, matrix_of
from torchpit.models.torch.ops.splitting import diagonal_length

Sizes = Callable[[Dim, Dim, Dim], tuple[Dim, ...]]  # of rows, columns and the lesser of them


def _column_major(_: Arguments, shape: Shape) -> Layout:
    if isinstance(shape, OpenShape):
        raise Undecided
    *batch, rows, columns = range(len(shape))
    return strided(shape, strides_in_order(shape, [*batch, columns, rows]))


def _on_the_cpu(layout: choices.LayoutChoice) -> choices.LayoutChoice:
    """For an order that comes from LAPACK, which a GPU's solvers need not share."""

    def choose(a: Arguments, shape: Shape) -> Layout | None:
        is_plain = all(t.facts.device == CPU and a.layout(t).is_row_major for t in a.tensors)
        return layout(a, shape) if is_plain else None

    return choose


def _real_dtype(a: Arguments) -> DType | None:
    return choices.real_part(agreed_dtype(a))


def _complex_dtype(a: Arguments) -> DType | None:
    dtype = agreed_dtype(a)
    if dtype is None or dtype.category is Category.COMPLEX:
        return dtype
    return DType.complex128 if dtype is DType.float64 else DType.complex64


def _saving(*names: str) -> choices.SavesChoice:
    """Autocast may hand the op a copy."""
    return lambda a: choices.saves(*(names if agreed_dtype(a) else ()), private=True)(a)


def _result(
    sizes: Sizes,
    dtype: choices.DTypeChoice = agreed_dtype,
    layout: choices.LayoutChoice = choices.contiguous,
) -> Recipe:
    def shape(a: Arguments) -> Shape:
        rows, columns = matrix_of(a, a.input)
        own = sizes(rows, columns, diagonal_length(rows, columns, 0))
        return extended(batch_of(a.input.shape), *own)

    return Recipe(shape, dtype, layout, _saving("output"))


def _several(name: str, **recipes: Recipe) -> Callable[[Arguments], Value]:
    return lambda a: Tuple([compute(a, name, r) for r in recipes.values()], tuple(recipes))


_NUMBER = _result(lambda m, n, k: ())._replace(saves=_saving("input"))
_SQUARE = _result(lambda m, n, k: (n, n), layout=_column_major)
_SPECTRUM = _result(lambda m, n, k: (k,), _real_dtype)
_LAPACK_ORDER = _on_the_cpu(_column_major)
_LAPACK_SQUARE = _SQUARE._replace(layout=_LAPACK_ORDER)
_ROW_ORDER = _on_the_cpu(choices.contiguous)


def _factor(sizes: Sizes, is_full: bool | None) -> Recipe:
    """`sizes` gives the reduced form. In the full one, the lesser size is as the other."""

    def chosen(m: Dim, n: Dim, k: Dim) -> tuple[Dim, ...]:
        if is_full is None:
            return unknown_dims(2)
        return (sum(sizes(m, n, 0)),) * 2 if is_full else sizes(m, n, k)

    return _result(chosen, layout=_LAPACK_ORDER)


def _svd(a: Arguments) -> Value:
    is_full = attempt(lambda: a.flag("full_matrices"), None)
    u, vh = _factor(lambda m, n, k: (m, k), is_full), _factor(lambda m, n, k: (k, n), is_full)
    return _several("svd", U=u, S=_SPECTRUM, Vh=vh)(a)


def _old_svd(a: Arguments) -> Value:
    is_full = attempt(lambda: not (a.flag("some") and a.flag("compute_uv")), None)
    u, v = _factor(lambda m, n, k: (m, k), is_full), _factor(lambda m, n, k: (n, k), is_full)
    if not a.flag("compute_uv"):
        raise Undecided
    return _several("svd", U=u, S=_SPECTRUM, V=v._replace(layout=_ROW_ORDER))(a)


def _qr(a: Arguments) -> Value:
    mode = a.constant("mode")
    if mode not in ("reduced", "complete"):
        raise Undecided
    q = _factor(lambda m, n, k: (m, k), mode == "complete")._replace(layout=_column_major)
    r = _result(lambda m, n, k: (m if mode == "complete" else k, n), layout=_column_major)
    return _several("qr", Q=q, R=r)(a)


def _solution(matrix: str, sides: str, takes_vectors: bool = False) -> Recipe:
    def layout(a: Arguments, shape: Shape) -> Layout | None:
        if not takes_vectors:
            return _LAPACK_ORDER(a, shape)
        if len(a.shape(sides)) == 1 or a.shape(sides) == a.shape(matrix)[:-1]:
            return choices.contiguous(a, shape) if len(a.shape(matrix)) == 2 else None
        if not a.flag("left"):
            raise Undecided
        return _column_major(a, shape)

    def shape(a: Arguments) -> Shape:
        left, right = a.tensor(matrix), a.tensor(sides)
        own = a.shape(sides)
        if takes_vectors and (len(own) == 1 or own == a.shape(matrix)[:-1]):
            return extended(batch_of(left.shape), own[-1]) if own else ()
        is_exact = all(isinstance(size, int) for size in (*own, *(left.dims or ())))
        if takes_vectors and len(own) == len(a.shape(matrix)) - 1 and not is_exact:
            raise Undecided
        rows, columns = matrix_of(a, right)
        if "left" not in a.values or a.flag("left"):
            contract(a, left, right, matrix_of(a, left)[1], rows)
        return extended(broadcast(a, [batch_of(left.shape), batch_of(right.shape)]), rows, columns)

    return _SQUARE._replace(shape=shape, layout=layout, saves=_saving(matrix, "output"))


def _power_layout(a: Arguments, shape: Shape) -> Layout | None:
    return (_LAPACK_ORDER if a.integer("n") == -1 else _ROW_ORDER)(a, shape)


def _power_saves(a: Arguments) -> Saves:
    power = a.integer("n")
    if power in (0, 1):
        return SAVES_NOTHING
    return _saving(*(["input"] if power > 1 else ["output"] if power == -1 else []))(a)


_EIGENVALUES = _result(lambda m, n, k: (n,), _complex_dtype)
_RANK = _NUMBER._replace(dtype=choices.always(DType.int64), is_differentiable=False)

op("torch.linalg.inv inverse", "input:T", _SQUARE)
op("torch.linalg.cholesky cholesky", "input:T, upper=False", _SQUARE)
op(
    "cholesky_inverse",
    "input:T, upper=False",
    _LAPACK_SQUARE._replace(saves=_saving("input", "output")),
)
op(
    "torch.linalg.matrix_exp matrix_exp",
    "input:T",
    _SQUARE._replace(layout=_ROW_ORDER, saves=_saving("input")),
)
op(
    "torch.linalg.matrix_power matrix_power",
    "input:T, n",
    _SQUARE._replace(layout=_power_layout, saves=_power_saves),
)
op(
    "torch.linalg.pinv pinverse",
    "input:T, rcond=None, **options",
    _result(lambda m, n, k: (n, m), layout=_ROW_ORDER)._replace(saves=_saving("input", "output")),
)
op("torch.linalg.det det", "input:T", _NUMBER._replace(saves=_saving("input", "output")))
op("logdet", "input:T", _NUMBER)
op(
    "torch.linalg.slogdet slogdet",
    "input:T",
    _several(
        "slogdet",
        sign=_NUMBER._replace(saves=_saving("input", "output")),
        logabsdet=_NUMBER._replace(dtype=_real_dtype),
    ),
)
op("torch.linalg.matrix_rank", "input:T, tol=None, **options", _RANK)
op("torch.linalg.svdvals", "input:T, *, driver=None", _SPECTRUM)
op("torch.linalg.eigvalsh", "input:T, UPLO='L'", _SPECTRUM)
op("torch.linalg.eigvals", "input:T", _EIGENVALUES)
op(
    "torch.linalg.eigh",
    "input:T, UPLO='L'",
    _several("eigh", eigenvalues=_SPECTRUM, eigenvectors=_SQUARE),
)
op(
    "torch.linalg.eig",
    "input:T",
    _several(
        "eig", eigenvalues=_EIGENVALUES, eigenvectors=_LAPACK_SQUARE._replace(dtype=_complex_dtype)
    ),
)
op("torch.linalg.svd", "input:T, full_matrices=True, *, driver=None", _svd)
op("svd", "input:T, some=True, compute_uv=True", _old_svd)
op("torch.linalg.qr", "input:T, mode='reduced'", _qr)
op("torch.linalg.solve", "A:T, B:T, *, left=True", _solution("A", "B", takes_vectors=True))
op(
    "torch.linalg.solve_triangular",
    "A:T, B:T, *, upper, left=True, unitriangular=False",
    _solution("A", "B"),
)
op(
    "cholesky_solve",
    "input:T, input2:T, upper=False",
    _solution("input2", "input")._replace(saves=_saving("input", "input2", "output")),
)
