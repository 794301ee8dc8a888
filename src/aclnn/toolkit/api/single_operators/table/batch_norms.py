"""The steps of a batch norm in training. Channels come first, and a batch's variance is the biased one."""

from collections.abc import Sequence
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, sqrt
from aclnn.toolkit.api.single_operators.declaration import Job, single, tensors


def _by_channel(x: Array, *vectors: Array) -> list[Array]:
    return [each.to(DType.FLOAT).reshape((each.size, *[1] * (x.rank - 2))) for each in vectors]


def _total(x: Array) -> Array:
    return x.sum([0, *range(2, x.rank)])


def sums_by_channel(job: Job, x: Array) -> Sequence[Array]:
    x = x.to(DType.FLOAT)
    return _total(x), _total(x * x)


def normalise(job: Job, x: Array, *given: Any) -> Sequence[Array]:
    sums, squares, scale, offset, old_mean, old_variance = _by_channel(x, *given[:6])
    (eps, momentum), count = given[6:], x.size // x.shape[1]
    mean = sums / count
    variance = maximum(squares / count - mean * mean, 0)
    pairs = (old_mean, mean), (old_variance, variance * (count / max(count - 1, 1)))
    y = (x.to(DType.FLOAT) - mean) * (scale / sqrt(variance + eps)) + offset
    return y, *(old + (new - old) * momentum for old, new in pairs), mean, variance


def weight_gradients(job: Job, grad: Array, x: Array, mean: Array, variance: Array, eps: float) -> Sequence[Array]:
    grad, (mean, variance) = grad.to(DType.FLOAT), _by_channel(x, mean, variance)
    return _total(grad * (x.to(DType.FLOAT) - mean)) / sqrt(variance + eps), _total(grad)


def input_gradient(job: Job, grad: Array, x: Array, *given: Any) -> Array:
    of_scale, of_offset, scale, mean, variance = _by_channel(x, *given[:5])
    spread = sqrt(variance + given[5])
    shared = (of_offset + (x.to(DType.FLOAT) - mean) / spread * of_scale) / (x.size // x.shape[1])
    return (grad.to(DType.FLOAT) - shared) * (scale / spread)


_STATISTICS, _EPSILON = "batch_mean batch_variance", "float epsilon"
for _name in "BNTraining", "BN3DTraining":
    single(f"{_name}Reduce(Tensor x, out Tensor sum, out Tensor square_sum)", epsilon=None)(sums_by_channel)
    single(
        f"""{_name}Update({tensors("x sum square_sum scale offset mean variance")},
        {tensors(f"y new_mean new_variance {_STATISTICS}", "out ")}, {_EPSILON}, float factor)"""
    )(normalise)
    single(
        f"""{_name}UpdateGrad({tensors(f"grads x {_STATISTICS}")}, {tensors("diff_scale diff_offset", "out ")},
        {_EPSILON})"""
    )(weight_gradients)
    single(
        f"""{_name}ReduceGrad({tensors(f"grads x diff_scale diff_offset scale {_STATISTICS}")}, out Tensor y,
        {_EPSILON})"""
    )(input_gradient)


@single(f"BNInferGrad({tensors('grads scale batch_variance')}, out Tensor x_backprop, {_EPSILON})")
def frozen_gradient(job: Job, grad: Array, scale: Array, variance: Array, eps: float) -> Array:
    scale, variance = _by_channel(grad, scale, variance)
    return grad.to(DType.FLOAT) * (scale / sqrt(variance + eps))
