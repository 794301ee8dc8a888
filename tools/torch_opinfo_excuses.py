"""Differences from the CPU that a card would show too. The files are those of Ascend/op-plugin at 517f2e7d."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Function = Callable[..., Any]

_BATCH_NORMS = "native_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update"

# By a pattern for "operator column: difference". The other results must still agree.
OTHER_SHAPES = {
    rf"({'|'.join(_BATCH_NORMS)}) [A-Z0-9]+: result [12] has shape .*, not \[0\]": (
        "it allocates saved statistics outside training too (op_plugin_functions.yaml:3736)"
    ),
    r"native_layer_norm \w+: result [12] has shape \[0\]": (
        "the statistics of no rows get one axis (LayerNormKernelNpuOpApi.cpp:80)"
    ),
    r"nn.functional.max_pool[12]d [A-Z0-9]+: result 1 has shape": (
        "it returns a mask for the indices (MaxPool2dWithIndicesKernelNpuOpApi.cpp:133)"
    ),
}


def _gelu_by_tanh(gelu: Function, x: Tensor, approximate: str = "none") -> Any:
    return gelu(x, approximate="tanh")


def _sinc_of_rounded_angle(sinc: Function, x: Tensor) -> Tensor:
    angle = x * torch.tensor(math.pi, dtype=x.dtype)
    return torch.where(x == 0, 1, angle.sin() / angle)


def _unmasked_at_one(backward: Function, grad: Tensor, mask: Tensor, scale: float) -> Any:
    return grad if scale == 1 else backward(grad, mask, scale)


def _with_constant_target(loss: Function, x: Tensor, target: Tensor, **options: Any) -> Any:
    return loss(x, target.detach(), **options)


def _with_variance(norm: Function, *arguments: Any) -> Any:
    out, mean, invstd, *rest = norm(*arguments)
    return out, mean, invstd**-2 - arguments[-1], *rest


def _with_invstd_misread(norm: Function, x: Tensor, weight: Any, bias: Any, *options: Any) -> Any:
    training, momentum, eps = options  # the overload without running statistics
    out, mean, invstd = norm(x, weight, bias, training, momentum, eps)
    invstd.data.add_(eps).rsqrt_()  # what autograd has saved
    return out, mean, invstd


_VARIANCE = (
    _with_variance,
    "it returns aclnnBatchNorm's saveInvstd, which is the variance before the 950 (op_plugin_functions.yaml:3741)",
)
_MISREAD = (
    _with_invstd_misread,
    "without running statistics it falls back to the CPU, whose saved invstd aclnnBatchNormBackward reads as the "
    "variance before the 950 (op_plugin_functions.yaml:673 has only the other overload)",
)

# By operator: what is computed instead, given the CPU's function and its arguments. Our values must agree with that.
OTHER_VALUES: dict[str, list[tuple[Function, str]]] = {
    **{name: [_VARIANCE] for name in _BATCH_NORMS},
    "_native_batch_norm_legit": [_VARIANCE, _MISREAD],
    "nn.functional.gelu": [(_gelu_by_tanh, "it always asks for the tanh form (GeluOutKernelNpuOpApi.cpp:26)")],
    "sinc": [(_sinc_of_rounded_angle, "CANN itself rounds the angle to the dtype (ops-math's aclnn_sinc.cpp)")],
    "native_dropout_backward": [
        (_unmasked_at_one, "it ignores the mask when the scale is 1 (NativeDropoutKernelNpuOpApi.cpp:165)")
    ],
    "nn.functional.binary_cross_entropy_with_logits": [
        (_with_constant_target, "it gives the target no gradient (derivatives.yaml:44)")
    ],
}
