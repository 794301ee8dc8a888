"""aclnnAddmv and aclnnAddr, which take integers and truth values too."""

import math

from aclnn.ir.array import Array, computed_in, full
from aclnn.ops import (
    Composer,
    Core,
    Operand,
    Step,
    checks,
    declare_in_place,
    invalid,
    kernels,
    operator,
    promotion,
    require_copyable,
    step_failed,
)
from aclnn.ops.binary.elementwise import number
from aclnn.ops.matmul.cube import (
    DOWN_TO_FLOAT16,
    FLOAT_RESULT,
    CubeMath,
    multiplies_only_halves,
    require_halves,
    require_mode,
)
from aclnn.ops.matmul.multiplying import converted_product, gathered, older_types, product_shape, refuse_fractal_nz
from aclnn.ops.matmul.sums import is_near
from aclnn.ops.promotion import promote
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Format, Scalar, Shape, broadcast_shapes, dtypes, log_name

_REALS = "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL"
_ADDMV, _ADDR = ByChip(f"{_REALS} BF16"), ByChip(_REALS, from_a2="BF16")
_ON_THE_CUBE = dtypes("FLOAT FLOAT16 BF16")
_IN_ONE_KERNEL = ByChip("", on_950="FLOAT FLOAT16 BF16 INT8 UINT8 BOOL")


def _wide(x: Array) -> Array:
    return x.to(computed_in(x.dtype))


def _times(a: Array, b: Array) -> Array:
    return a & b if a.dtype is DType.BOOL else _wide(a) * _wide(b)


def _plus(a: Array, b: Array) -> Array:
    return a | b if a.dtype is DType.BOOL else _wide(a) + _wide(b)


def _multiply(call: Composer, a: Array, b: Array, *, is_constant: bool = False) -> Array:
    """As a step of its own, in the dtype of `a`."""
    reads = [a] if is_constant else [a, b]
    return call.step(kernels.LOGICAL_AND if a.dtype is DType.BOOL else kernels.MUL, _times(a, b), a.dtype, reads=reads)


def _add(call: Composer, a: Array, b: Array) -> Array:
    return call.step(kernels.LOGICAL_OR if a.dtype is DType.BOOL else kernels.ADD, _plus(a, b), a.dtype, reads=[a, b])


def _require_broadcast(x: Operand, shape: Shape) -> None:
    if broadcast_shapes(x.shape, shape) != shape:
        raise invalid(f"{x.name} has shape {list(x.shape)}, which does not broadcast to the product's, {list(shape)}")


def _differs(factor: Scalar, value: int) -> bool:
    """Which NaN does not, as CANN compares."""
    return not (is_near(factor.value.real, value) or math.isnan(factor.value.real))


def _scaled(call: Composer, values: Array, factor: Scalar) -> Array:
    if is_near(factor.value.real, 1):
        return values
    dtype = promote(factor.dtype, values.dtype)
    return _multiply(call, call.cast(values, dtype), number(call, factor, dtype), is_constant=True)


@operator(
    """Addmv(Tensor self, Tensor mat, Tensor vec, Scalar alpha = 1, Scalar beta = 1, out Tensor out,
    int8_t cubeMathType = 0)""",
    "nn/addmv",
    {"self mat vec alpha beta out": _ADDMV},
    results=lambda x, matrix, vector, *_: [(promotion.common_dtype(x, matrix, vector), matrix.shape[:1])],
    step=None,
)
def addmv(
    call: Composer, x: Operand, matrix: Operand, vector: Operand, alpha: Scalar, beta: Scalar, out: Operand, mode: int
) -> None:
    """`beta * self + alpha * (mat @ vec)`, for a matrix and a vector. `alpha` comes before `beta` here.

    `cubeMathType` is as for `aclnnMm`. A factor other than 1 takes part in promotion with its whole dtype. A term whose
    factor is within 2^-23 of zero is left out, with any NaN in it. But without the product, `self` is always
    multiplied, and does not broadcast.
    """
    checks.require_supported(call, _ADDMV, x, matrix, vector, out)
    for name, factor in (("alpha", alpha), ("beta", beta)):
        checks.require_dtype_in(call, name, factor.dtype, _ADDMV)
    factors = [factor for factor in (alpha, beta) if _differs(factor, 1)]
    promotion.require_result_fits(promotion.common_dtype(x, matrix, vector, *factors), out)
    checks.require_rank(matrix, 2)
    checks.require_rank(vector, 1)
    checks.require_shape(out, product_shape(matrix, vector))
    _require_broadcast(x, out.shape)
    if x.rank and is_near(alpha.value.real, 0):
        checks.require_shape(x, out.shape)
    _require_mode(call, mode, matrix, vector)
    refuse_fractal_nz(x, matrix, vector, out)
    if x.is_empty:
        return
    for name, factor in (("alpha", alpha), ("beta", beta)):
        if math.isnan(factor.value.real):
            call.depart(f"{name} is NaN, which a card may take for 0")
    if not _differs(alpha, 0) or matrix.is_empty:
        total = _scaled(call, call.view(x), beta)
        require_copyable(full(x.shape, 0, out.dtype), out)
    else:
        total = _scaled(call, _matrix_times_vector(call, matrix, vector, mode), alpha)
        if _differs(beta, 0):
            term = _scaled(call, call.view(x), beta)
            dtype = promote(total.dtype, term.dtype)
            term = call.cast(term, dtype)
            total = _add(call, call.cast(total, dtype), term)
    call.write(out, total, total.dtype)


def _require_mode(call: Composer, mode: int, matrix: Operand, vector: Operand) -> None:
    if mode != FLOAT_RESULT:
        require_mode(mode)
    if multiplies_only_halves(call.chip):
        require_halves(call.chip, mode, matrix, vector)
        if matrix.dtype is DType.BF16 and vector.dtype is not DType.FLOAT:
            raise invalid(f"mat is DT_BFLOAT16, which {call.chip.name} does not multiply")


def _matrix_times_vector(call: Composer, matrix: Operand, vector: Operand, mode: int) -> Array:
    chip, dtype = call.chip, promote(matrix.dtype, vector.dtype)
    for each in (vector, matrix):  # both are gathered before either is cast
        call.view(each)
    if dtype not in _ON_THE_CUBE:
        terms = _multiply(call, *(call.read(each, dtype).to(dtype) for each in (matrix, vector)))
        step, total = (kernels.REDUCE_ANY, terms.max(1)) if dtype is DType.BOOL else (kernels.REDUCE_SUM, terms.sum(1))
        return call.step(step, total.squeezed(1), reads=[terms])
    factors = gathered(call, matrix, matrix.shape, dtype), gathered(call, vector, (vector.size, 1), dtype)
    may_narrow = not multiplies_only_halves(chip) or mode in DOWN_TO_FLOAT16
    if dtype not in SHORT_FLOATS[chip] or (dtype is DType.FLOAT and not may_narrow):
        raise step_failed(f"{chip.name} has no kernel for a product in {log_name(dtype)} with cubeMathType {mode}")
    mode = CubeMath.KEEP_DTYPE if mode == CubeMath.USE_FP32_ADD and chip.is_a2_or_a3 else mode
    if matrix.spec.format is not Format.ND and older_types(call, mode, dtype, dtype, dtype).factors is not dtype:
        raise step_failed(f"mat has format {matrix.spec.format.name}, but needs ND to be rounded to FLOAT16")
    return converted_product(call, mode, *factors, False).squeezed(1)


@operator(
    "Addr(Tensor self, Tensor vec1, Tensor vec2, Scalar? betaOptional, Scalar? alphaOptional, out Tensor out)",
    "math/addr",
    {"self vec1 vec2 betaOptional alphaOptional out": _ADDR},
    results=lambda x, column, row, *_: [(promotion.common_dtype(x, column, row), (column.size, row.size))],
    step=None,
)
def addr(
    call: Composer, x: Operand, column: Operand, row: Operand, beta: Scalar | None, alpha: Scalar | None, out: Operand
) -> None:
    """`beta * self + alpha * outer(vec1, vec2)`.

    A null factor is 1. A `beta` of 0 leaves `self` out, with any NaN in it. Integers need integer factors, and only
    BOOL tensors take BOOL ones.
    """
    checks.require_supported(call, _ADDR, x, column, row, out)
    dtype = promote(x.dtype, promote(row.dtype, column.dtype))
    for name, factor in (("betaOptional", beta), ("alphaOptional", alpha)):
        if factor is not None:
            _require_factor(call, name, factor, dtype)
    for vector in (column, row):
        checks.require_rank(vector, 1)
    _require_broadcast(x, shape := column.shape + row.shape)
    if x is out:
        checks.require_shape(x, shape)
    if 0 in shape:
        return
    checks.require_shape(out, shape)
    for each in (x, column, row):  # all are gathered before any is cast
        call.view(each)
    term, left, right = (call.read(each, dtype).to(dtype) for each in (x, column, row))
    is_fused = dtype in _IN_ONE_KERNEL[call.chip]

    def times(a: Array, b: Array, *, is_constant: bool = False) -> Array:
        return _times(a, b) if is_fused else _multiply(call, a, b, is_constant=is_constant)

    def scaled(values: Array, factor: Scalar | None) -> Array:
        if factor is None or factor.value == 1:
            return values
        return times(values, number(call, factor, dtype), is_constant=True)

    total = times(scaled(left.unsqueezed(1), alpha), right)
    if beta is None or beta.value != 0:
        total = _plus(scaled(term, beta), total) if is_fused else _add(call, scaled(term, beta), total)
    if is_fused:
        total = call.step(Step("Addr", Core.AICORE), total, dtype)
    if is_fused and dtype is DType.BOOL:
        total = call.cast(call.cast(total, DType.INT8), dtype)
    call.write(out, total, dtype)


def _require_factor(call: Composer, name: str, factor: Scalar, dtype: DType) -> None:
    checks.require_dtype_in(call, name, factor.dtype, _ADDR)
    is_stray_truth = factor.dtype is DType.BOOL and dtype is not DType.BOOL
    if is_stray_truth or (promotion.is_integral(dtype) and not promotion.is_integral(factor.dtype)):
        raise invalid(f"{name} is {log_name(factor.dtype)}, which cannot scale tensors of {log_name(dtype)}")


declare_in_place(addr)
