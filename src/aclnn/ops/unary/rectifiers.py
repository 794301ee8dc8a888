"""More activation functions: Celu, the shrinks, LogSigmoid, Prelu and AddRelu."""

from aclnn.core.scalar import rounded
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import expm1, maximum, where
from aclnn.ops import (
    Composer,
    Core,
    Operand,
    Step,
    checks,
    invalid,
    kernel_refused,
    kernels,
    operator,
    step_failed,
)
from aclnn.ops.binary.products import counts_as_one
from aclnn.ops.promotion import is_floating, promote, require_result_fits, require_scalar_fits
from aclnn.ops.terms import INTEGERS, SHORT_FLOATS, ByChip, Chip, DType, Scalar, Shape, Spec, broadcast_shapes
from aclnn.ops.training import clear, log_one_plus_exp, require_broadcast_to
from aclnn.ops.unary.activations import RELU
from aclnn.ops.unary.family import castable, real_scalars, unary
from aclnn.ops.unary.job import Domain, Job, on_ai_core, real_value
from aclnn.ops.unary.piecewise_gradients import SHRUNK, beyond, require_not_negative

_ADDENDS = ByChip(f"FLOAT FLOAT16 {INTEGERS}", from_a2="BF16")
_LAMBDA = "(Tensor self, Scalar lambd = 0.5, out Tensor out)"
_LEAST_ALPHA_ON_950 = rounded(1e-7, DType.FLOAT)
_LOG_SIGMOID = on_ai_core("LogSigmoid")
_PRELU = Step("PRelu", Core.AICORE, keeps_format=True)


def _nonzero_alpha(job: Job) -> None:
    if not abs(alpha := job.attributes["alpha"].value) > 2.0**-150:
        raise invalid(f"alpha is {alpha}, but must be above or below 0 as a FLOAT")


@unary(
    "Celu(Tensor self, Scalar alpha = 1, out Tensor out)",
    "nn/celu",
    Domain(SHRUNK),
    real_scalars,
    castable,
    _nonzero_alpha,
)
def celu(job: Job) -> Array:
    """Each positive element, and `alpha * (exp(x / alpha) - 1)` of any other.

    On the 950, `alpha` must be at least 1e-7 from 0.
    """
    alpha = job.attributes["alpha"].value
    if job.call.chip.is_950 and abs(rounded(alpha, DType.FLOAT)) < _LEAST_ALPHA_ON_950:
        raise kernel_refused(f"alpha is {alpha}; {job.call.chip.name} takes none that is within 1e-7 of 0")
    return job.run("CeluV2", lambda x, alpha: where(x > 0, x, alpha * expm1(x / alpha)))


@unary(f"Hardshrink{_LAMBDA}", "nn/hardshrink", Domain(SHRUNK, outs=SHRUNK), ref="")
def hardshrink(job: Job) -> Array:
    """Replaces each element from `-lambd` to `lambd` by zero."""
    limit = full((), real_value(job.attributes["lambd"]), DType.FLOAT)
    return job.run("HardShrink", lambda x, _: beyond(x, x, limit), exact=True)


def _positive_lambda(job: Job) -> None:
    require_not_negative("lambd", job.attributes["lambd"])


@unary(f"Softshrink{_LAMBDA}", "nn/softshrink", Domain(SHORT_FLOATS, outs=SHORT_FLOATS), _positive_lambda, ref="")
def softshrink(job: Job) -> Array:
    """Moves each element by `lambd` towards zero, and no further."""
    return job.run("SoftShrink", lambda x, limit: beyond(where(x > 0, x - limit, x + limit), x, limit))


@operator("LogSigmoid(Tensor self, out Tensor out)", "nn/logsigmoid", SHORT_FLOATS, step=_LOG_SIGMOID)
def log_sigmoid(call: Composer, x: Operand, out: Operand) -> None:
    """The logarithm of the sigmoid of each element."""
    checks.require_one_dtype(call, SHORT_FLOATS, x, out)
    checks.require_shape(out, x.shape)
    if not x.is_empty:
        call.write(out, -log_one_plus_exp(-call.read(x)))


@operator(
    "LogSigmoidForward(Tensor self, out Tensor out, out Tensor? buffer)",
    "nn/logsigmoid",
    {"self out": SHORT_FLOATS},
    results=lambda x: [(x.dtype, x.shape), (x.dtype, (0,))],
    step=_LOG_SIGMOID,
)
def log_sigmoid_forward(call: Composer, x: Operand, out: Operand, buffer: Operand | None) -> None:
    """LogSigmoid. `buffer` is not written."""
    log_sigmoid.compose(call, x, out)


def _slope_shape(call: Composer, x: Operand, weight: Operand) -> Shape:
    checks.require_rank_at_most(call, checks.MOST_AXES, x, weight)
    channels = x.shape[1] if x.rank > 1 else 1
    if weight.size != 1 and weight.size != channels:
        raise invalid(f"weight has shape {list(weight.shape)}, but must have 1 element or one a channel, {channels}")
    return tuple(weight.size if axis == 1 else 1 for axis in range(x.rank))


@operator("Prelu(Tensor self, Tensor weight, out Tensor out)", "nn/prelu", SHORT_FLOATS, step=_PRELU)
def prelu(call: Composer, x: Operand, weight: Operand, out: Operand) -> None:
    """Multiplies each negative element by the one `weight`, or by that of its channel along axis 1."""
    checks.require_supported(call, SHORT_FLOATS, x, weight, out)
    shape, dtype = _slope_shape(call, x, weight), promote(x.dtype, weight.dtype)
    checks.require_shape(out, x.shape)
    if x.is_empty:
        return
    values, slopes = call.read(x, dtype), call.read(weight, dtype).reshape(shape)
    if x.rank == 1 < weight.rank and x.size > 1:  # only then does a card broadcast the weight as it was given
        raise step_failed(f"weight has shape {list(weight.shape)}, but must have no more axes than self, which has 1")
    call.write(out, where(values > 0, values, values * slopes), dtype)


@operator(
    "PreluBackward(Tensor gradOutput, Tensor self, Tensor weight, out Tensor gradInput, out Tensor gradWeight)",
    "nn/prelu_backward",
    SHORT_FLOATS,
    results=lambda grad, x, weight: [
        (x.dtype, x.shape),
        (x.dtype, weight.shape if weight.size == 1 else (weight.size,)),
    ],
    step=None,
)
def prelu_backward(
    call: Composer, grad: Operand, x: Operand, weight: Operand, x_out: Operand, weight_out: Operand
) -> None:
    """The gradients of Prelu's input and weight."""
    checks.require_one_dtype(call, SHORT_FLOATS, x, grad, weight, x_out, weight_out)
    shape = _slope_shape(call, x, weight)
    checks.require_shape(x_out, x.shape)
    checks.require_shape(weight_out, weight.shape if weight.size == 1 else (weight.size,))
    require_broadcast_to(x, call, grad, x)
    if x.is_empty:
        return clear(call, weight_out)
    grads, values, slopes = call.read(grad), call.read(x), call.read(weight).reshape(shape)
    call.write(x_out, call.step(on_ai_core("PReluGradUpdate"), where(values > 0, grads, grads * slopes), x.dtype))
    reads = (grads, values, slopes, call.record_result(x.dtype, x.shape))
    total = where(values > 0, 0, values * grads).sum(axis for axis in range(x.rank) if shape[axis] == 1)
    call.write(weight_out, call.step(on_ai_core("PReluGradReduce"), total, x.dtype, reads=reads))


def _sum(call: Composer, x: Operand, other: Operand, alpha: Scalar, dtype: DType) -> Array:
    is_scaled = not counts_as_one(call, "alpha", alpha, DType.FLOAT)
    is_mixed = DType.FLOAT in (x.dtype, other.dtype) and is_floating(x.dtype) and is_floating(other.dtype)
    first, second = (call.read(each, None if is_mixed and not is_scaled else dtype) for each in (x, other))
    if not is_scaled:
        return call.step(kernels.ADD, first + second)
    scaled = second * full((), alpha.value, dtype)
    if dtype in (DType.FLOAT, DType.INT32):
        return call.step(kernels.AXPY, first + scaled)
    return call.step(kernels.ADD, first + call.step(kernels.MUL, scaled, reads=[second]))


@operator(
    "AddRelu(Tensor self, Tensor other, mut Scalar alpha = 1, out Tensor out)",
    "nn/add_relu",
    {"self other": _ADDENDS},
    results=lambda x, other, alpha: [(promote(x.dtype, other.dtype), checks.broadcast_shape(x, other))],
    step=None,
)
def add_relu(call: Composer, x: Operand, other: Operand, alpha: Scalar, out: Operand) -> None:
    """Relu of `self + alpha * other`."""
    checks.require_supported(call, _ADDENDS, x, other)
    dtype = promote(x.dtype, other.dtype)
    require_scalar_fits("alpha", alpha, dtype)
    require_result_fits(dtype, out)
    require_broadcast_to(out, call, x, other)
    if out.is_empty:
        return
    call.make_contiguous(x, other)
    total = _sum(call, x, other, alpha, DType.FLOAT if is_floating(dtype) else dtype)
    total = call.cast(total, DType.INT32) if dtype is DType.INT16 else total
    call.write(out, total if dtype is DType.UINT8 else call.step(RELU, maximum(total, 0)), total.dtype)


def _shapes_before_alpha(chip: Chip, x: Spec | None, other: Spec | None, alpha: Scalar | None) -> None:
    if x and other and broadcast_shapes(x.shape, other.shape) != x.shape:
        raise invalid(f"other has shape {list(other.shape)}, but must broadcast to that of selfRef, {list(x.shape)}")


@operator(
    "InplaceAddRelu(inout Tensor selfRef, Tensor other, mut Scalar alpha = 1)",
    "nn/add_relu",
    _ADDENDS,
    step=None,
    before_nulls=_shapes_before_alpha,
)
def add_relu_in_place(call: Composer, x: Operand, other: Operand, alpha: Scalar) -> None:
    """AddRelu, written back to `selfRef`."""
    add_relu.compose(call, x, other, alpha, x)
