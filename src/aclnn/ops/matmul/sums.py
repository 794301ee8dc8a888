"""The steps that scale a product and add a tensor to it."""

from aclnn.ir.array import Array
from aclnn.ops import Composer, Core, Operand, Step, checks, kernel_refused, kernels, step_failed
from aclnn.ops.matmul.cube import CubeMath
from aclnn.ops.matmul.multiplying import given, product_shape, require_unblocked, stored, sums_of
from aclnn.ops.matmul.routes import are_narrow, has_long_sums
from aclnn.ops.promotion import is_complex, promote
from aclnn.ops.terms import Chip, DType, Scalar, Shape, broadcast_shapes

GEMM = Step("GemmV3", Core.AICORE)
_EPSILON = 2.0**-23


def real_factors(call: Composer, *factors: Scalar) -> list[float]:
    if any(is_complex(each.dtype) for each in factors):
        call.depart(f"{call.chip.name} takes a complex beta or alpha for 0")
    return [0.0 if is_complex(each.dtype) else each.value.real for each in factors]


def is_near(factor: float, value: int) -> bool:
    return bool(abs(factor - value) <= _EPSILON)


def is_negligible(call: Composer, name: str, factor: float) -> bool:
    """Where that leaves its term out."""
    if not is_near(factor, 0):
        return False
    if factor:
        call.depart(f"{name} is {factor}, which a card takes for 0")
    return True


def times(call: Composer, values: Array, factor: float, *, in_place: bool = False) -> Array:
    product = values.to(DType.FLOAT) * factor
    if in_place:
        return call.step_in_place(kernels.MULS, product, values)
    return call.step(kernels.MULS, product, values.dtype, reads=[values])


def scaled(call: Composer, values: Array, factor: float, *, in_place: bool = False) -> Array:
    """As `times`, without a step for 1."""
    return values if is_near(factor, 1) else times(call, values, factor, in_place=in_place)


def require_fitting(term: Shape, shape: Shape) -> None:
    if broadcast_shapes(term, shape) != shape:
        raise step_failed(f"self has shape {list(term)}, which does not broadcast to {list(shape)}")


def added(call: Composer, term: Array, product: Array, alpha: float, *, in_place: bool) -> Array:
    """`term + alpha * product`, perhaps where the product was."""
    dtype = promote(term.dtype, product.dtype)
    term, product = call.cast(term, dtype, "self"), call.cast(product, dtype)
    if in_place or broadcast_shapes(term.shape, product.shape) is None:
        require_fitting(term.shape, product.shape)
    wide = product.to(DType.FLOAT)
    step, wide = (kernels.ADD, wide) if is_near(alpha, 1) else (kernels.AXPY, wide * alpha)
    total = wide + term.to(DType.FLOAT)
    return (
        call.step_in_place(step, total, product, term)
        if in_place
        else call.step(step, total, dtype, reads=[term, product])
    )


def spread(call: Composer, values: Array, out: Operand) -> Array:
    if values.shape == out.shape:
        return values
    require_fitting(values.shape, out.shape)
    values = call.broadcast(values, out.shape)
    call.reformat(values)
    return values


def write_total(call: Composer, out: Operand, total: Array) -> None:
    checks.require_result_shape(out, total.shape, step_failed)
    require_unblocked(out)
    call.write(out, total, total.dtype)


def is_bias(chip: Chip, x: Operand, left: Operand, right: Operand, beta: float, alpha: float) -> bool:
    """Whether the product's kernel adds `x` before it rounds."""
    if x.shape not in (right.shape[-1:], (1, right.shape[-1])) or left.shape[:-2] not in ((), (1,)):
        return False
    if chip.is_before_a2:
        suits = x.dtype is left.dtype is right.dtype is DType.FLOAT16 and not has_long_sums(left.spec, right.spec)
    else:
        suits = (x.dtype, left.dtype) != (DType.FLOAT16, DType.BF16)
    return suits and is_near(alpha, 1) and is_near(beta, 1)


def suits_gemm(chip: Chip, mode: int, x: Operand, left: Operand, right: Operand, out: Operand | None = None) -> bool:
    """Whether one kernel does it all. Without `out`, only if it need not widen."""
    if not (chip.is_a2_or_a3 and are_narrow(chip, left.dtype, right.dtype)):
        return False
    if out is None or out.dtype is not DType.FLOAT:
        return mode == CubeMath.USE_FP32_ADD and x.dtype is left.dtype
    is_whole = x.shape == (*left.shape[:-1], right.shape[-1])
    return x.dtype in (left.dtype, DType.FLOAT) and (is_whole or mode == CubeMath.USE_FP32_ADD)


def gemm(call: Composer, x: Operand, left: Operand, right: Operand, beta: float, alpha: float, dtype: DType) -> Array:
    first, second = given(left), given(right)
    a, b, term = stored(call, first), stored(call, second), call.view(x)
    if not x.rank:
        raise kernel_refused("self has no axes, but the kernel for cubeMathType 4 (USE_FP32_ADD) needs one")
    require_fitting(x.shape, product_shape(left, right))
    total = sums_of(call, CubeMath.KEEP_DTYPE, first, second, a, b) * alpha
    total = total + term.to(DType.FLOAT) * beta if beta else total
    return call.step(GEMM, total, dtype, reads=[a, b, term])
