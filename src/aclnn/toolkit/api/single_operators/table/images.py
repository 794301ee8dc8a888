"""Norms and poolings, mostly for chips before A2. Channels come first."""

from collections.abc import Sequence
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import sqrt
from aclnn.toolkit.api.single_operators.declaration import Declined, Job, single, tensors

_AVERAGED = "IntArray ksize, IntArray strides, IntArray pads, bool ceil_mode = false, bool exclusive = true"
_AS_TORCH_POOLS: dict[str, Any] = {"padding_mode": "CALCULATED", "data_format": "NCHW", "global_pooling": False}


def _on_both_sides(pads: Shape) -> Shape:
    if pads[::2] != pads[1::2]:
        raise Declined(f"pads is {list(pads)}, with more on one side")
    return pads[::2]


@single("BNInfer(Tensor x, Tensor scale, Tensor offset, Tensor mean, Tensor variance, out Tensor y, float epsilon)")
def normalise(job: Job, x: Array, scale: Array, offset: Array, mean: Array, var: Array, eps: float) -> Sequence[Array]:
    return job.borrow("BatchNorm", x, scale, offset, mean, var, False, 0.0, eps)[:1]


@single(
    f"""SyncBatchNormGatherStats({tensors("total_sum total_square_sum sample_count mean variance")},
    {tensors("batch_mean batch_invstd new_mean new_variance", "out ")}, float momentum = 0.1, float eps = 1e-5)"""
)
def gather_sums(job: Job, *given: Any) -> Sequence[Array]:
    """The first three tensors have a row for each device."""
    sums, squares, counts, running_mean, running_variance = (each.to(DType.FLOAT) for each in given[:5])
    (momentum, eps), count = given[5:], counts.reshape([counts.size]).sum(0)
    mean = sums.sum(0) / count
    variance = squares.sum(0) / count - mean * mean
    pairs = (running_mean, mean), (running_variance, variance * count / (count - 1))
    return [mean, 1 / sqrt(variance + eps), *(old + (new - old) * momentum for old, new in pairs)]


@single(
    """MaxPoolWithArgmaxV1(Tensor x, out Tensor y, out Tensor argmax, IntArray ksize, IntArray strides, IntArray pads,
    IntArray dilation, bool ceil_mode = false)"""
)
def max_pool(job: Job, x: Array, *options: Shape) -> Sequence[Array]:
    """Only a card's gradient can read `argmax`. It gets zeros, and ours finds the maxima again."""
    windows = [each[1:3] for each in options[:4]]
    maxima, _ = job.borrow("MaxPool2dWithIndices", x.to(DType.FLOAT), *windows, options[4])
    return maxima, full(job.outputs[1].shape, 0, DType.INT32)


@single(
    """MaxPoolGradWithArgmaxV1(Tensor x, Tensor grad, Tensor argmax, out Tensor y, IntArray ksize, IntArray strides,
    IntArray pads, IntArray dilations, bool ceil_mode = false)"""
)
def max_pool_gradient(job: Job, x: Array, grad: Array, argmax: Array, *options: Shape) -> Sequence[Array]:
    x, windows = x.to(DType.FLOAT), [*(each[1:3] for each in options[:4]), options[4]]
    _, places = job.borrow("MaxPool2dWithIndices", x, *windows)
    return job.borrow("MaxPool2dWithIndicesBackward", grad.to(DType.FLOAT), x, places, *windows)


single("AdaptiveAvgPool2d(Tensor x, out Tensor y, IntArray output_size)")(
    lambda job, x, size: job.borrow("AdaptiveAvgPool2d", x, size)
)


@single(
    """AvgPool3D(Tensor x, out Tensor y, IntArray ksize, IntArray strides, IntArray pads, bool ceil_mode = false,
    bool count_include_pad = true, int64_t divisor_override = 0)""",
    data_format="NCDHW",
)
def average_pool(job: Job, x: Array, size: Shape, strides: Shape, pads: Shape, *options: int) -> Sequence[Array]:
    return job.borrow("AvgPool3d", x, size, strides, _on_both_sides(pads), *options)


@single(
    "Im2col(Tensor x, out Tensor y, IntArray ksizes, IntArray strides, IntArray dilations, IntArray pads)",
    padding_mode="CALCULATED",
)
def columns(job: Job, x: Array, size: Shape, strides: Shape, dilations: Shape, pads: Shape) -> Sequence[Array]:
    return job.borrow("Im2col", x, size, dilations, _on_both_sides(pads), strides)


@single(
    f"""AvgPoolV2(Tensor x, out Tensor y, {_AVERAGED}, int64_t divisor_override = 0)""",
    **_AS_TORCH_POOLS,
)
def average_pool_2d(job: Job, x: Array, *options: Any) -> Sequence[Array]:
    return job.borrow("AvgPool2d", x.to(DType.FLOAT), *_averaged(*options), 0)


@single(f"AvgPoolV2Grad(IntArray orig_input_shape, Tensor input_grad, out Tensor y, {_AVERAGED})", **_AS_TORCH_POOLS)
def average_pool_gradient(job: Job, shape: Shape, grad: Array, *options: Any) -> Sequence[Array]:
    return job.borrow("AvgPool2dBackward", grad.to(DType.FLOAT), full(shape, 0, DType.FLOAT), *_averaged(*options), 0)


def _averaged(size: Shape, strides: Shape, pads: Shape, rounds_up: bool, is_exclusive: bool, divisor: int = 0) -> Any:
    return size[2:], strides[2:], _on_both_sides(pads), rounds_up, not is_exclusive, divisor


single("AdaptiveAvgPool2dGrad(Tensor input_grad, out Tensor output_grad, IntArray orig_input_shape)")(
    lambda job, grad, shape: job.borrow("AdaptiveAvgPool2dBackward", grad, full(shape, 0, grad.dtype))
)
