"""Kinds of Adam that no aclnn operator of ours has. Each writes its weights and their two moments in place."""

from collections.abc import Sequence

from aclnn.core.dtypes import DType
from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, sqrt, where
from aclnn.toolkit.api.single_operators.declaration import Declined, Job, single, tensors

_STATE = tensors("var_out m_out v_out", "out ")


def _wide(*given: Array) -> list[Array]:
    return [each.to(DType.FLOAT) for each in given]


def _moments(mean: Array, square: Array, grad: Array, beta1: Array, beta2: Array) -> tuple[Array, Array]:
    return mean * beta1 + grad * (1 - beta1), square * beta2 + grad * grad * (1 - beta2)


@single(
    f"""ApplyAdamD({tensors("var m v beta1_power beta2_power lr beta1 beta2 epsilon grad")}, {_STATE},
    bool use_nesterov = false)""",
    use_locking=None,
)
def adam(job: Job, *given: Array) -> Sequence[Array]:
    weights, mean, square, power1, power2, lr, beta1, beta2, eps, grad = _wide(*given[:-1])
    mean, square = _moments(mean, square, grad, beta1, beta2)
    ahead = _moments(mean, square, grad, beta1, beta2)[0] if given[-1] else mean
    return weights - lr * sqrt(1 - power2) / (1 - power1) * ahead / (sqrt(square) + eps), mean, square


@single(
    f"""ApplyAdamV2({tensors("var m v lr beta1 beta2 epsilon grad max_grad_norm global_grad_norm weight_decay")},
    Tensor? step_size, {_STATE}, char* adam_mode = "adam")"""
)
def bert_adam(job: Job, *given: Array) -> Sequence[Array]:
    weights, mean, square, lr, beta1, beta2, eps, grad, most, norm, decay = _wide(*given[:-2])
    mode, pace = str(given[-1]), given[-2]
    if mode == "adam":  # the kernel clips to a norm of 1, whatever the positive max_grad_norm
        grad, pace = where((most > 0) & (norm > 1) & (norm <= 1e30), grad / norm, grad), lr
    elif mode != "mbart_adam" or pace is None:
        raise Declined(f"adam_mode is {mode!r}, or step_size is left out")
    mean, square = _moments(mean, square, grad, beta1, beta2)
    return weights - pace.to(DType.FLOAT) * mean / (sqrt(square) + eps) - lr * decay * weights, mean, square


@single(
    f"""ApplyAdamW({tensors("var m v beta1_power beta2_power lr weight_decay beta1 beta2 epsilon grad max_grad_norm?")},
    {_STATE}, bool amsgrad = false, bool maximize = false)"""
)
def adam_w(job: Job, *given: Array) -> Sequence[Array]:
    """The powers are those of the step before. `max_grad_norm` is only read."""
    weights, mean, square, power1, power2, lr, decay, beta1, beta2, eps, grad = _wide(*given[:-3])
    peak, has_peak, maximises = given[-3:]
    mean, square = _moments(mean, square, -grad if maximises else grad, beta1, beta2)
    highest = maximum(peak.to(DType.FLOAT), square) if has_peak and peak is not None else square
    change = mean / (1 - power1 * beta1) / (sqrt(highest / (1 - power2 * beta2)) + eps)
    return weights - lr * (change + decay * weights), mean, square
