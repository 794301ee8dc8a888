"""aclnnSoftmax, aclnnLogSoftmax and aclnnSoftmaxCrossEntropyWithLogits."""

from aclnn.ir.formulas import exp, log
from aclnn.ops import Composer, Operand, Step, checks, operator, step_failed
from aclnn.ops.reduction.axes import read_with_an_axis
from aclnn.ops.terms import SHORT_FLOATS, ByChip

_SCORES = ByChip("FLOAT FLOAT16 DOUBLE", from_a2="BF16")
_PARAMS = "(Tensor self, int64_t dim = -1, out Tensor out)"


@operator(f"Softmax{_PARAMS}", "nn/softmax", _SCORES, step=Step("SoftmaxV2"))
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


@operator(f"LogSoftmax{_PARAMS}", "nn/logsoftmax", _SCORES, step=Step("LogSoftmaxV2"))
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


@operator(
    "SoftmaxCrossEntropyWithLogits(Tensor features, mut Tensor labels, out Tensor loss, out Tensor backprop)",
    "nn/softmax_cross_entropy_with_logits",
    SHORT_FLOATS,
    results=lambda features, labels: [(features.dtype, features.shape[:1]), (features.dtype, features.shape)],
)
def cross_entropy(call: Composer, features: Operand, labels: Operand, loss: Operand, backprop: Operand) -> None:
    """For each row, `-sum(labels * log(softmax(features)))`; and `softmax(features) - labels`."""
    checks.require_supported(call, SHORT_FLOATS, features, labels)
    for result in (loss, backprop):
        checks.require_same_dtype(result, "features", features.dtype)
    checks.require_rank_at_most(call, checks.MOST_AXES, loss, backprop)
    checks.require_rank(features, 2)
    checks.require_rank(labels, 2)
    if features.is_empty or labels.is_empty:
        return
    checks.require_same_dtype(labels, "features", features.dtype)
    checks.require_shape(labels, features.shape)
    checks.require_result_shape(loss, features.shape[:1], step_failed)
    checks.require_result_shape(backprop, features.shape, step_failed)
    scores, wanted = call.read(features), call.read(labels)
    shifted = scores - scores.max(1)
    weights = exp(shifted)
    total = weights.sum(1)
    call.write(backprop, weights * (1 / total) - wanted)
    call.write(loss, (wanted * (log(total) - shifted)).sum(1))
