"""More products that add a tensor: aclnnAddmv, aclnnAddr and aclnnAddbmm."""

from aclnn.ir import structure
from aclnn.ir.array import Array, computed_in, full
from aclnn.level0.composer import require_copyable
from aclnn.ops import Composer, Operand, Step, checks, declare_in_place, invalid, operator, promotion, step_failed
from aclnn.ops.binary.elementwise import number
from aclnn.ops.matmul import products
from aclnn.ops.matmul.cube import CUBE_FLOATS, cube_dtype, cube_operands, product_dtype
from aclnn.ops.matmul.layouts import without_copy
from aclnn.ops.promotion import promote
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Scalar, Shape, broadcast_shapes, dtypes, log_name

_REALS = "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL"
_ADDMV, _ADDR = ByChip(f"{_REALS} BF16"), ByChip(_REALS, from_a2="BF16")
_ON_THE_CUBE = dtypes("FLOAT FLOAT16 BF16")
_IN_ONE_KERNEL = ByChip("", on_950="FLOAT FLOAT16 BF16 INT8 UINT8 BOOL")
_EPSILON = 2.0**-23


def _wide(x: Array) -> Array:
    return x.to(computed_in(x.dtype))


def _times(a: Array, b: Array) -> Array:
    return a & b if a.dtype is DType.BOOL else _wide(a) * _wide(b)


def _plus(a: Array, b: Array) -> Array:
    return a | b if a.dtype is DType.BOOL else _wide(a) + _wide(b)


def _multiply(call: Composer, a: Array, b: Array) -> Array:
    """As a step of its own, in the dtype of `a`."""
    return call.step(Step("LogicalAnd" if a.dtype is DType.BOOL else "Mul"), _times(a, b), a.dtype)


def _add(call: Composer, a: Array, b: Array) -> Array:
    return call.step(Step("LogicalOr" if a.dtype is DType.BOOL else "Add"), _plus(a, b), a.dtype)


def _require_broadcast(x: Operand, shape: Shape) -> None:
    if broadcast_shapes(x.shape, shape) != shape:
        raise invalid(f"{x.name} has shape {list(x.shape)}, which does not broadcast to the product's, {list(shape)}")


def _is_near(factor: Scalar, value: int) -> bool:
    return bool(abs(factor.value - value) <= _EPSILON)


def _scaled(call: Composer, values: Array, factor: Scalar) -> Array:
    if _is_near(factor, 1):
        return values
    dtype = promote(factor.dtype, values.dtype)
    return _multiply(call, call.cast(values, dtype), number(call, factor, dtype))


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
    factors = [factor for factor in (alpha, beta) if not _is_near(factor, 1)]
    promotion.require_result_fits(promotion.common_dtype(x, matrix, vector, *factors), out)
    checks.require_rank(matrix, 2)
    checks.require_rank(vector, 1)
    checks.require_shape(out, products.product_shape(matrix, vector))
    _require_broadcast(x, out.shape)
    if x.rank and _is_near(alpha, 0):
        checks.require_shape(x, out.shape)
    cube_dtype(call, mode, matrix, vector, is_product=True)
    products.refuse_fractal_nz(x, matrix, vector, out)
    if out.is_empty:
        return
    if _is_near(alpha, 0) or matrix.is_empty:
        total = _scaled(call, call.view(x), beta)
        require_copyable(full(x.shape, 0, out.dtype), out)
    else:
        total = _scaled(call, _matrix_times_vector(call, matrix, vector, mode), alpha)
        if not _is_near(beta, 0):
            term = _scaled(call, call.view(x), beta)
            dtype = promote(total.dtype, term.dtype)
            total = _add(call, call.cast(total, dtype), call.cast(term, dtype))
    call.write(out, total, total.dtype)


def _matrix_times_vector(call: Composer, matrix: Operand, vector: Operand, mode: int) -> Array:
    dtype = promote(matrix.dtype, vector.dtype)
    if dtype in _ON_THE_CUBE:
        if dtype not in CUBE_FLOATS[call.chip]:
            raise step_failed(f"{call.chip.name} has no kernel for a product in {log_name(dtype)}")
        product = products.cube_product(call, mode, matrix, vector).squeezed(1)
        return call.step(
            Step("MatMul"), call.round(product, cube_dtype(call, mode, matrix, vector, is_product=True)), dtype
        )
    terms = _multiply(call, call.read(matrix, dtype), call.read(vector, dtype))
    name, total = ("ReduceAny", terms.max(1)) if dtype is DType.BOOL else ("ReduceSum", terms.sum(1))
    return call.step(Step(name), total.squeezed(1))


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
    if 0 in shape:
        return
    checks.require_shape(out, shape)
    term, left, right = (call.read(each, dtype).to(dtype) for each in (x, column, row))
    is_fused = dtype in _IN_ONE_KERNEL[call.chip]

    def times(a: Array, b: Array) -> Array:
        return _times(a, b) if is_fused else _multiply(call, a, b)

    def scaled(values: Array, factor: Scalar | None) -> Array:
        return values if factor is None or factor.value == 1 else times(values, number(call, factor, dtype))

    total = times(scaled(left.unsqueezed(1), alpha), right)
    if beta is None or beta.value != 0:
        total = _plus(scaled(term, beta), total) if is_fused else _add(call, scaled(term, beta), total)
    call.write(out, call.step(Step("Addr"), total, dtype) if is_fused else total, dtype)


def _require_factor(call: Composer, name: str, factor: Scalar, dtype: DType) -> None:
    checks.require_dtype_in(call, name, factor.dtype, _ADDR)
    is_stray_truth = factor.dtype is DType.BOOL and dtype is not DType.BOOL
    if is_stray_truth or (promotion.is_integral(dtype) and not promotion.is_integral(factor.dtype)):
        raise invalid(f"{name} is {log_name(factor.dtype)}, which cannot scale tensors of {log_name(dtype)}")


@operator(
    """Addbmm(Tensor self, Tensor batch1, Tensor batch2, Scalar beta = 1, Scalar alpha = 1, out Tensor out,
    int8_t cubeMathType = 0)""",
    "nn/addbmm",
    SHORT_FLOATS,
    results=lambda x, left, right, *_: [(promotion.common_dtype(x, left, right), (left.shape[1], right.shape[2]))],
    step=Step("BatchMatMul"),
)
def addbmm(
    call: Composer, x: Operand, left: Operand, right: Operand, beta: Scalar, alpha: Scalar, out: Operand, mode: int
) -> None:
    """`beta * self + alpha * (batch1 @ batch2).sum(0)`. A batch of one broadcasts.

    `cubeMathType` is as for `aclnnMm`, but only the sum of the products is rounded. A term whose factor is 0 is left
    out, with any NaN in it. Blocked formats are not implemented.
    """
    products.require_cube_dtypes(call, mode, left, right, x, out)
    for batch in (left, right):
        checks.require_rank(batch, 3)
    count, rows, columns = products.product_shape(left, right)
    if 0 in (rows, columns) and not x.is_empty:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must be empty, as the product is")
    _require_broadcast(x, (rows, columns))
    checks.require_shape(out, (rows, columns))
    checks.require_same_format(right, left)
    products.require_unblocked(x, left, out)
    if out.is_empty:
        return
    total = full(out.shape, 0, DType.FLOAT)
    if alpha.value.real and not (left.is_empty or right.is_empty):
        dtype = cube_dtype(call, mode, left, right, is_product=True)
        operands = cube_operands(call, mode, dtype, without_copy(left), without_copy(right))
        a, b = (each.broadcast_to((count, *each.shape[1:])) for each in operands)
        total = structure.contract(a.unsqueezed(2), b.moved(1, 2).unsqueezed(1), [0, 3]).squeezed([0, 3])
        if (dtype := product_dtype(call, mode, left, right, out)) is not out.dtype or call.saturates:
            total = call.round(total, dtype).to(DType.FLOAT)
        total *= alpha.value.real
    call.write(out, total + call.read(x) * beta.value.real if beta.value.real else total)


declare_in_place(addr)
declare_in_place(addbmm)
