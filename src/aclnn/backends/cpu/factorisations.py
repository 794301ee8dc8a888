"""LAPACK's factorisations, with NaN where NumPy would raise. NumPy works all of them out in double precision."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.ir.graph import Routine

Factors = Callable[[NDArray[Any]], Sequence[NDArray[Any]]]

FACTORISATIONS: dict[Routine, Factors] = {
    Routine.INVERSE: lambda a: [np.linalg.inv(a)],
    Routine.SLOGDET: np.linalg.slogdet,
    Routine.CHOLESKY: lambda a: [np.linalg.cholesky(a)],
    Routine.QR: np.linalg.qr,
    Routine.FULL_QR: partial(np.linalg.qr, mode="complete"),
    Routine.SINGULAR_VALUES: lambda a: [np.linalg.svd(a, compute_uv=False)],
    Routine.SVD: partial(np.linalg.svd, full_matrices=False),
    Routine.FULL_SVD: np.linalg.svd,
}


def factorise(factors: Factors, matrices: NDArray[Any], packed: NDArray[Any]) -> None:
    """`packed` is dense. LAPACK never sees an infinity or a NaN, on which its iterations may not end."""
    matrices, rows = matrices.reshape(-1, *matrices.shape[-2:]), packed.reshape(-1, packed.shape[-1])
    if not (np.isfinite(matrices).all() and _pack(factors, matrices, rows)):
        for matrix, row in zip(matrices[:, None], rows[:, None], strict=True):
            if not (np.isfinite(matrix).all() and _pack(factors, matrix, row)):
                row[...] = complex(np.nan, np.nan) if np.iscomplexobj(row) else np.nan


def _pack(factors: Factors, matrices: NDArray[Any], rows: NDArray[Any]) -> bool:
    try:
        results = factors(matrices)
    except np.linalg.LinAlgError:
        return False
    np.concatenate([result.reshape(len(rows), -1) for result in results], axis=1, out=rows)
    return True
