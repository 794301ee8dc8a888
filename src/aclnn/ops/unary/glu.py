"""aclnnGlu and aclnnGluBackward."""

from aclnn.ir.array import Array, computed_in
from aclnn.ir.structure import concatenate
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, operator
from aclnn.ops.terms import ByChip, DType, Shape, resized
from aclnn.ops.training import sigmoids
from aclnn.ops.unary.job import REALS
from aclnn.ops.unary.real_math import sigmoid

_REALS = ByChip(REALS, from_a2="BF16")


def _halved(call: Composer, x: Operand, dim: int) -> tuple[int, Shape]:
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axis = checks.real_axis_of("dim", dim, x)
    if x.shape[axis] % 2:
        raise invalid(f"self has shape {list(x.shape)}, but its size along dim {dim} must be even")
    return axis, resized(x.shape, axis, x.shape[axis] // 2)


def _halves(values: Array, axis: int) -> tuple[Array, Array]:
    half = values.shape[axis] // 2
    return values.sliced(axis, 0, half), values.sliced(axis, half, None)


def _results(x: Operand, dim: int) -> Results:
    axis = checks.real_axis_of("dim", dim, x)
    return [(x.dtype, resized(x.shape, axis, x.shape[axis] // 2))]


@operator("Glu(Tensor self, int64_t dim = -1, out const Tensor out)", "nn/glu", _REALS, results=_results, step=None)
def glu(call: Composer, x: Operand, dim: int, out: Operand) -> None:
    """The first half along `dim`, times the sigmoid of the second."""
    checks.require_supported(call, _REALS, x, out)
    axis, shape = _halved(call, x, dim)
    checks.require_shape(out, shape)
    if x.is_empty:
        return
    if not (call.chip.is_before_a2 or x.dtype is DType.DOUBLE):
        values, gate = _halves(call.read(x), axis)
        return call.write(out, call.step(Step("Glu"), values * sigmoid(gate), x.dtype), x.dtype)
    values, gate = _halves(call.step(Step("SplitV"), call.view(x)).to(computed_in(x.dtype)), axis)
    opening = call.step(Step("Sigmoid"), sigmoid(gate), x.dtype).to(values.dtype)
    call.write(out, call.step(Step("Mul"), values * opening, x.dtype), x.dtype)


@operator(
    "GluBackward(Tensor gradOut, Tensor self, int64_t dim = -1, out const Tensor out)",
    "nn/glu_backward",
    _REALS,
    results=lambda grad, x, dim: [(x.dtype, x.shape)],
    step=None,
)
def glu_backward(call: Composer, grad: Operand, x: Operand, dim: int, out: Operand) -> None:
    """The gradient of Glu.

    The A2 and A3 round each step of BF16.
    """
    checks.require_one_dtype(call, _REALS, x, grad, out)
    axis, shape = _halved(call, x, dim)
    checks.require_shape(grad, shape)
    checks.require_shape(out, x.shape)
    if x.is_empty:
        return
    if call.chip.is_950 and x.dtype is not DType.DOUBLE:
        (values, gate), grads = _halves(call.read(x), axis), call.read(grad)
        rising, falling = sigmoids(gate)
        result = concatenate([grads * rising, grads * rising * falling * values], axis)
        return call.write(out, call.step(Step("GluGrad"), result, x.dtype))
    dtype = DType.FLOAT if x.dtype is DType.FLOAT16 else x.dtype

    def step(name: str, result: Array) -> Array:
        return call.step(Step(name), result, dtype).to(computed_in(dtype))

    values, gate = _halves(step("SplitV", call.read(x, dtype)), axis)
    opening = step("Sigmoid", sigmoid(gate))
    first = step("Mul", call.read(grad, dtype) * opening)
    second = step("Mul", step("Sub", values - step("Mul", values * opening)) * first)
    call.write(out, step("ConcatD", concatenate([first, second], axis)), dtype)
