"""aclnnGlu and aclnnGluBackward."""

from aclnn.ir.array import Array, computed_in
from aclnn.ir.structure import concatenate
from aclnn.ops import Composer, Core, Interim, Operand, Results, Step, checks, invalid, kernels, operator
from aclnn.ops.terms import ByChip, DType, Shape, resized
from aclnn.ops.training import sigmoids
from aclnn.ops.unary.elementary import SIGMOID
from aclnn.ops.unary.job import REALS
from aclnn.ops.unary.real_math import sigmoid

_REALS = ByChip(REALS, from_a2="BF16")
_GLU, _GLU_GRAD = Step("Glu", Core.AICORE, "GLU"), Step("GluGrad", Core.AICORE, "GLUGrad")


def _halved(call: Composer, x: Operand, dim: int) -> tuple[int, Shape]:
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axis = checks.real_axis_of("dim", dim, x)
    if x.shape[axis] % 2:
        raise invalid(f"self has shape {list(x.shape)}, but its size along dim {dim} must be even")
    return axis, resized(x.shape, axis, x.shape[axis] // 2)


def _halves(values: Array, axis: int) -> tuple[Array, Array]:
    half = values.shape[axis] // 2
    return values.sliced(axis, 0, half), values.sliced(axis, half, None)


def _split_and_open(call: Composer, whole: Array, axis: int) -> tuple[Array, Interim, Array]:
    """The first half, where a card has it, and the sigmoid of the second half."""
    values, gate = _halves(whole.to(computed_in(whole.dtype)), axis)
    first = call.record(kernels.SPLIT, whole, shape=values.shape)
    second = call.record_result(whole.dtype, gate.shape)
    return values, first, call.step(SIGMOID, sigmoid(gate), whole.dtype, reads=[second]).to(values.dtype)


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
        return call.write(out, call.step(_GLU, values * sigmoid(gate), x.dtype), x.dtype)
    values, first, opening = _split_and_open(call, call.view(x), axis)
    call.write(out, call.step(kernels.MUL, values * opening, x.dtype, reads=(first, opening)), x.dtype)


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
    call.make_contiguous(x, grad)
    if call.chip.is_950 and x.dtype is not DType.DOUBLE:
        (values, gate), grads = _halves(call.read(x), axis), call.read(grad)
        rising, falling = sigmoids(gate)
        result = concatenate([grads * rising, grads * rising * falling * values], axis)
        return call.write(out, call.step(_GLU_GRAD, result, x.dtype))
    dtype = DType.FLOAT if x.dtype is DType.FLOAT16 else x.dtype

    def step(kernel: Step, result: Array, *reads: Array | Interim) -> Array:
        return call.step(kernel, result, dtype, reads=reads).to(computed_in(dtype))

    whole, grads = call.view(x, dtype), call.read(grad, dtype)
    values, half, opening = _split_and_open(call, whole, axis)
    first = step(kernels.MUL, grads * opening, grads, opening)
    passed = step(kernels.MUL, values * opening, half, opening)
    held_back = step(kernels.SUB, values - passed, half, passed)
    second = step(kernels.MUL, held_back * first, held_back, first)
    call.write(out, call.step(kernels.CONCAT, concatenate([first, second], axis), dtype, reads=(first, second)), dtype)
