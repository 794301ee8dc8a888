"""aclnnInverse, aclnnSlogdet, aclnnLinalgCholesky, aclnnLinalgQr and aclnnSvd."""

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, where
from aclnn.ir.graph import Routine
from aclnn.ir.structure import factorise
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, promotion, require_copyable
from aclnn.ops.reduction.routes import write_unasked
from aclnn.ops.terms import ByChip, DType, Shape

_WIDE = ByChip("FLOAT DOUBLE COMPLEX64 COMPLEX128")
_WITH_HALVES = ByChip("FLOAT FLOAT16 DOUBLE COMPLEX64 COMPLEX128")
_DEFINITE = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_MOST_CHOLESKY_ROWS = 8192
_COMPLETE, _ONLY_R = 1, 2
_QR, _SVD = Step("Qr", Core.AICPU, keeps_format=True), Step("Svd", Core.AICPU)


def _require_matrices(x: Operand) -> None:
    if x.rank < 2:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must have at least 2 axes")


def _require_square(x: Operand) -> None:
    _require_matrices(x)
    if x.shape[-2] != x.shape[-1]:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must hold square matrices")


def _kernel_dtype(x: Operand) -> DType:
    return DType.FLOAT if x.dtype.bits == 16 else x.dtype


def _identity(like: Operand) -> Array:
    return iota(like.shape, -2).equals(iota(like.shape, -1)).to(like.dtype)


@operator(
    "Inverse(Tensor self, out Tensor out)", "nn/inverse", {"self": _WITH_HALVES}, step=Step("MatrixInverse", Core.AICPU)
)
def inverse(call: Composer, x: Operand, out: Operand) -> None:
    """The inverse of each matrix.

    That of a matrix that is singular, or not finite, is all NaN.
    """
    checks.require_supported(call, _WITH_HALVES, x)
    promotion.require_result_fits(x.dtype, out)
    checks.require_shape(out, x.shape)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if not x.is_empty:
        _require_square(x)
        dtype = _kernel_dtype(x)
        call.write(out, factorise(Routine.INVERSE, call.read(x, dtype), x.shape[-2:])[0], dtype)


@operator(
    "Slogdet(Tensor self, out Tensor signOut, out Tensor logOut)",
    "math/slogdet",
    _WIDE,
    results=lambda x: [(x.dtype, x.shape[:-2])] * 2,
    step=Step("LogMatrixDeterminant", Core.AICPU),
)
def slogdet(call: Composer, x: Operand, sign: Operand, logarithm: Operand) -> None:
    """The sign of each matrix's determinant, and the logarithm of its magnitude.

    A singular matrix gives 0 and minus infinity, and one that is not finite gives NaN. One without rows gives 1 and 0,
    where CANN returns before writing them. A complex `self` needs a complex `logOut`.
    """
    checks.require_supported(call, _WIDE, x, sign, logarithm)
    _require_square(x)
    for out in (sign, logarithm):
        promotion.require_result_fits(x.dtype, out)
        checks.require_shape(out, x.shape[:-2])
    if x.is_empty:
        for out, value in ((sign, 1), (logarithm, 0)):
            write_unasked(call, out, full(out.shape, value, out.dtype))
    else:
        for out, values in zip((sign, logarithm), factorise(Routine.SLOGDET, call.read(x), (), ()), strict=True):
            call.write(out, values, x.dtype)


@operator(
    "LinalgCholesky(Tensor self, bool upper = false, out Tensor out)",
    "math/linalg_cholesky",
    _DEFINITE,
    step=Step("Cholesky", Core.AICORE),
)
def linalg_cholesky(call: Composer, x: Operand, upper: bool, out: Operand) -> None:
    """The lower or upper Cholesky factor of each matrix, from the same triangle of `self`.

    A matrix has at most 8192 rows. The factor of one that is not positive definite, or not finite, is all NaN; a card's
    kernel asserts that it is definite.
    """
    checks.require_one_dtype(call, _DEFINITE, x, out)
    checks.require_same_format(out, x)
    checks.require_plain_format(x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    _require_matrices(x)
    checks.require_shape(out, x.shape)
    if x.is_empty:
        return
    _require_square(x)
    if x.shape[-1] > _MOST_CHOLESKY_ROWS:
        raise invalid(f"self has {x.shape[-1]} rows; {call.chip.name} takes at most {_MOST_CHOLESKY_ROWS}")
    values = call.read(x, DType.FLOAT)
    triangle = where(iota(x.shape, -2) >= iota(x.shape, -1), values.moved(-1, -2) if upper else values, 0)
    (lower,) = factorise(Routine.CHOLESKY, triangle, x.shape[-2:])
    call.write(out, lower.moved(-1, -2) if upper else lower, DType.FLOAT)


def _qr_shapes(x: Operand, mode: int) -> tuple[Shape, Shape]:
    """For one matrix."""
    rows, columns = x.shape[-2:]
    inner = rows if mode == _COMPLETE else min(rows, columns)
    return (rows, inner), (inner, columns)


def _qr_results(x: Operand, mode: int) -> list[tuple[DType, Shape]]:
    q, r = (x.shape[:-2] + shape for shape in _qr_shapes(x, mode))
    return [(x.dtype, (0,) if mode == _ONLY_R else q), (x.dtype, r)]


@operator(
    "LinalgQr(unchecked Tensor self, int64_t mode = 0, out unchecked Tensor Q, out unchecked Tensor R)",
    "math/linalg_qr",
    _WITH_HALVES,
    results=_qr_results,
    step=None,
)
def linalg_qr(call: Composer, x: Operand, mode: int, q: Operand, r: Operand) -> None:
    """Each matrix as `Q @ R`, where `Q` has orthonormal columns and `R` is upper triangular.

    `mode` 1 makes `Q` square, and 2 gives only `R`, with a `Q` of shape [0]. Any other gives the reduced factors. Their
    signs are arbitrary. A matrix that is not finite gives NaN.
    """
    checks.require_supported(call, _WITH_HALVES, x, q, r)
    _require_matrices(x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    for out, (_, shape) in zip((q, r), _qr_results(x, mode), strict=True):
        checks.require_shape(out, shape)
    if x.is_empty and q.is_empty:
        return
    routine, dtype = Routine.FULL_QR if mode == _COMPLETE else Routine.QR, _kernel_dtype(x)
    values, shapes = call.read(x, dtype), _qr_shapes(x, mode)
    batch = x.shape[:-2]
    made_q, made_r = call.record(_QR, values, shape=batch + shapes[0]), call.record_result(dtype, batch + shapes[1])
    if x.is_empty:
        made_q, made_r = call.record_cast(made_q, q.dtype), call.record_cast(made_r, r.dtype)
        require_copyable(made_r, r, x.spec.format)
        call.ledger.view_copy(made_r.held, r.spec)
        return call.write(q, _identity(q), made=made_q)
    factors = factorise(routine, values, *shapes)
    if mode == _ONLY_R:
        call.record_cast(made_q, q.dtype)
    else:
        call.write(q, factors[0], dtype, made=made_q)
    call.write(r, factors[1], dtype, made=made_r)


def _svd_shapes(x: Operand, is_full: bool) -> tuple[Shape, Shape, Shape]:
    """Of `sigma`, `u` and `v`, for one matrix."""
    rows, columns = x.shape[-2:]
    count = min(rows, columns)
    return (count,), (rows, rows if is_full else count), (columns, columns if is_full else count)


def _svd_results(x: Operand, is_full: bool, has_vectors: bool) -> Results:
    sigma, u, v = (x.shape[:-2] + shape for shape in _svd_shapes(x, is_full))
    return [(x.dtype, shape) for shape in ((sigma, u, v) if has_vectors else (sigma, (0,), (0,)))]


@operator(
    "Svd(Tensor input, bool fullMatrices = true, bool computeUV = true, out Tensor sigma, out Tensor u, out Tensor v)",
    "math/svd",
    _WIDE,
    results=_svd_results,
    step=None,
)
def svd(call: Composer, x: Operand, is_full: bool, has_vectors: bool, sigma: Operand, u: Operand, v: Operand) -> None:
    """Each matrix as `u @ diag(sigma) @ v.T`, with the singular values in descending order.

    Without `computeUV`, `u` and `v` may have any shape, and are not written. The vectors' signs are arbitrary. A matrix
    that is not finite gives NaN. An empty one gives the identity, where CANN returns before writing it.
    """
    checks.require_one_dtype(call, _WIDE, x, sigma, u, v)
    _require_matrices(x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    values_shape, left_shape, right_shape = shapes = _svd_shapes(x, is_full)
    outs = (sigma, u, v) if has_vectors else (sigma,)
    for out, shape in zip(outs, shapes, strict=False):
        checks.require_shape(out, x.shape[:-2] + shape)
    if x.is_empty:
        for out in outs[1:]:
            write_unasked(call, out, _identity(out))
        return
    matrices = call.read(x)
    made = [call.record(_SVD, matrices, shape=sigma.shape)]
    made += [call.record_result(x.dtype, out.shape if has_vectors else ()) for out in (u, v)]
    if has_vectors:
        routine = Routine.FULL_SVD if is_full else Routine.SVD
        left, values, right = factorise(routine, matrices, left_shape, values_shape, right_shape[::-1])
        results = [values, left, right.moved(-1, -2)]
    else:
        results = factorise(Routine.SINGULAR_VALUES, matrices, values_shape)
    for out, result, interim in zip(outs, results, made, strict=False):
        call.write(out, result, made=interim)
