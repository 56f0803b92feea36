"""What `torch.linalg` and `torch.fft` replaced."""

from __future__ import annotations

from torchpit_rules.installation.deprecated_api.rows import Name, each

_SOLVE = "use `torch.linalg.solve(A, B)`, which takes its arguments in the other order"
_FFT = "use the functions in `torch.fft`, which work on complex tensors"
_EIGH = "torch.linalg.eigh({input}, UPLO=%s)"

_METHODS_TOO = {
    "solve": Name((1, 9), f"{_SOLVE} and returns only the solution", removed=(1, 13), is_stub=True),
    "lstsq": Name(
        (1, 9),
        "use `torch.linalg.lstsq(A, B).solution`, with the arguments in the other order",
        removed=(1, 13),
        is_stub=True,
    ),
    "eig": Name(
        (1, 9),
        "use `torch.linalg.eig`, which returns complex tensors",
        removed=(1, 13),
        is_stub=True,
    ),
    "symeig": Name(
        (1, 9),
        "use `torch.linalg.eigh`, or `eigvalsh` for the eigenvalues alone",
        removed=(2, 0),
        is_stub=True,
        signature="input eigenvectors upper",
        rewrites={
            "input eigenvectors=True": _EIGH % '"U"',
            "input eigenvectors=True upper=True": _EIGH % '"U"',
            "input eigenvectors=True upper=False": _EIGH % '"L"',
        },
    ),
    "qr": Name(
        (1, 9),
        "use `torch.linalg.qr`",
        removed=(2, 14),
        is_stub=True,
        signature="input some",
        rewrites={
            "input": "torch.linalg.qr({input})",
            "input some=True": "torch.linalg.qr({input})",
            "input some=False": 'torch.linalg.qr({input}, mode="complete")',
        },
    ),
    "cholesky": Name(
        (1, 9),
        "use `torch.linalg.cholesky`",
        removed=(2, 14),
        is_stub=True,
        signature="input upper",
        rewrites={
            "input": "torch.linalg.cholesky({input})",
            "input upper=False": "torch.linalg.cholesky({input})",
            "input upper=True": "torch.linalg.cholesky({input}.mH).mH",
        },
    ),
    "lu": Name(
        (1, 13),
        "use `torch.linalg.lu_factor`",
        signature="input pivot get_infos",
        rewrites={
            "input": "torch.linalg.lu_factor_ex({input})[:2]",  # `lu_factor` raises if singular
            "input get_infos=True": "torch.linalg.lu_factor_ex({input})",
        },
    ),
    "lu_solve": Name(
        (1, 13),
        "use `torch.linalg.lu_solve(LU, pivots, B)`",
        signature="input LU_data LU_pivots",
        rewrites={
            "input LU_data LU_pivots": "torch.linalg.lu_solve({LU_data}, {LU_pivots}, {input})"
        },
    ),
    "triangular_solve": Name(
        (1, 11), "use `torch.linalg.solve_triangular(A, B, upper=…)`, which returns one tensor"
    ),
    **each("rfft irfft ifft", Name((1, 7), _FFT, removed=(1, 8))),
    "gesv": Name((1, 1), _SOLVE, removed=(1, 4)),
    "gels": Name((1, 2), "use `torch.linalg.lstsq(A, B)`", removed=(1, 5)),
    "potrf": Name((1, 0), "use `torch.linalg.cholesky(A, upper=True)`", removed=(1, 4)),
    "potri": Name((1, 1), "use `torch.cholesky_inverse(U, upper=True)`", removed=(1, 4)),
    "potrs": Name((1, 1), "use `torch.cholesky_solve(B, U, upper=True)`", removed=(1, 4)),
    "trtrs": Name((1, 1), "use `torch.linalg.solve_triangular`", removed=(1, 4)),
    "btrifact": Name((1, 1), "use `torch.linalg.lu_factor`", removed=(1, 4)),
    "btrisolve": Name((1, 1), "use `torch.linalg.lu_solve`", removed=(1, 4)),
}

NAMES = {
    **{f"torch.{name}": row for name, row in _METHODS_TOO.items()},
    **{f"torch.Tensor.{name}": row for name, row in _METHODS_TOO.items()},
    "torch.matrix_rank": Name(
        (1, 9),
        "use `torch.linalg.matrix_rank`",
        removed=(1, 13),
        is_stub=True,
        signature="input",
        rewrites={"input": "torch.linalg.matrix_rank({input})"},
    ),
    "torch.chain_matmul": Name(
        (1, 9),
        "use `torch.linalg.multi_dot`, which takes a list",
        signature="a b c d",
        rewrites={
            "a b": "torch.linalg.multi_dot([{a}, {b}])",
            "a b c": "torch.linalg.multi_dot([{a}, {b}, {c}])",
            "a b c d": "torch.linalg.multi_dot([{a}, {b}, {c}, {d}])",
        },
    ),
    "torch.cross": Name(
        (2, 2),
        "pass `dim`, or the first dimension of size 3 is used",
        unless="dim",
        signature="input other dim",
    ),
    "torch._aminmax": Name((1, 11), "use `torch.aminmax`"),
}
