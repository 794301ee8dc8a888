"""aclnnSoftmax, aclnnLogSoftmax, their gradients, and aclnnSoftmaxCrossEntropyWithLogits."""

from collections.abc import Callable

from aclnn.ir.array import Array
from aclnn.ir.formulas import exp, log
from aclnn.ops import Composer, Core, Operand, Step, checks, operator, step_failed, undefined
from aclnn.ops.reduction.axes import read_with_an_axis
from aclnn.ops.terms import SHORT_FLOATS, ByChip, broadcast_shapes, log_name

_SCORES = ByChip("FLOAT FLOAT16 DOUBLE", from_a2="BF16")
_ON_AI_CORE = ByChip("FLOAT FLOAT16 BF16")
_PARAMS = "(Tensor self, int64_t dim = -1, out Tensor out)"


@operator(f"Softmax{_PARAMS}", "nn/softmax", _SCORES, step=Step("SoftmaxV2", _ON_AI_CORE))
def softmax(call: Composer, x: Operand, dim: int, out: Operand) -> None:
    """The exponentials, scaled to add up to 1 along `dim`.

    A row of nothing but minus infinity gives NaN, as in PyTorch.
    """
    if x.is_empty:
        return
    axis = _checked_axis(call, x, dim, out)
    scores = read_with_an_axis(call, x)
    weights = exp(scores - scores.max(axis))
    call.write(out, weights * (1 / weights.sum(axis)), x.dtype)


@operator(f"LogSoftmax{_PARAMS}", "nn/logsoftmax", _SCORES, step=Step("LogSoftmaxV2", _ON_AI_CORE))
def log_softmax(call: Composer, x: Operand, dim: int, out: Operand) -> None:
    """The logarithm of the softmax along `dim`, after converting the elements to the dtype of `out`."""
    axis = _checked_axis(call, x, dim, out)
    if x.is_empty:
        return
    scores = read_with_an_axis(call, x, out.dtype)
    shifted = scores - scores.max(axis)
    call.write(out, shifted - log(exp(shifted).sum(axis)), out.dtype)


def _checked_axis(call: Composer, x: Operand, dim: int, out: Operand) -> int:
    checks.require_supported(call, _SCORES, x, out)
    axis = checks.axis_of("dim", dim, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
    return axis


def _declare_gradient(name: str, formula: Callable[[Array, Array, int], Array]) -> None:
    @operator(
        f"{name}Backward(Tensor gradOutput, Tensor output, int64_t dim = -1, out Tensor out)",
        f"nn/{name.lower()}_backward",
        {"gradOutput output": SHORT_FLOATS},
        step=Step(f"{name}Grad", Core.AICORE),
        doc=f"The gradient of {name}, from its result.",
    )
    def compose(call: Composer, grad: Operand, y: Operand, dim: int, out: Operand) -> None:
        if (grad.is_empty or y.is_empty) and not call.chip.is_950:
            return
        checks.require_one_dtype(call, SHORT_FLOATS, grad, y)
        axis = checks.axis_of("dim", dim, grad)
        checks.require_rank_at_most(call, checks.MOST_AXES, grad)
        for each in (y, out):
            checks.require_shape(each, grad.shape)
        if not y.is_empty:
            grads, values = (call.read(each).reshape(y.shape or (1,)) for each in (grad, y))
            call.write(out, formula(grads, values, axis), y.dtype)


_declare_gradient("Softmax", lambda grad, y, axis: y * (grad - (grad * y).sum(axis)))
_declare_gradient("LogSoftmax", lambda grad, y, axis: grad - exp(y) * grad.sum(axis))


@operator(
    "SoftmaxCrossEntropyWithLogits(Tensor features, mut Tensor labels, out Tensor loss, out Tensor backprop)",
    "nn/softmax_cross_entropy_with_logits",
    SHORT_FLOATS,
    results=lambda features, labels: [(features.dtype, features.shape[:1]), (features.dtype, features.shape)],
    step=Step("SoftmaxCrossEntropyWithLogits", Core.AICORE),
)
def cross_entropy(call: Composer, features: Operand, labels: Operand, loss: Operand, backprop: Operand) -> None:
    """For each row, `-sum(labels * log(softmax(features)))`; and `softmax(features) - labels`. `labels` broadcasts."""
    checks.require_supported(call, SHORT_FLOATS, features, labels)
    for result in (loss, backprop):
        checks.require_same_dtype(result, "features", features.dtype)
    checks.require_rank_at_most(call, checks.MOST_AXES, loss, backprop)
    checks.require_rank(features, 2)
    checks.require_rank(labels, 2)
    if features.is_empty or labels.is_empty:
        return
    checks.require_result_shape(loss, features.shape[:1], step_failed)
    checks.require_result_shape(backprop, features.shape, step_failed)
    if labels.dtype is not features.dtype:
        raise undefined(f"labels is {log_name(labels.dtype)}, but features is {log_name(features.dtype)}")
    if broadcast_shapes(labels.shape, features.shape) != features.shape:
        raise undefined(f"labels has shape {list(labels.shape)}, but features has shape {list(features.shape)}")
    scores, wanted = call.read(features), call.read(labels)
    shifted = scores - scores.max(1)
    weights = exp(shifted)
    total = weights.sum(1)
    call.write(backprop, weights * (1 / total) - wanted)
    call.write(loss, (wanted * (log(total) - shifted)).sum(1))
