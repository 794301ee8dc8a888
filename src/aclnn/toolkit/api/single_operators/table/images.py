"""Norms and poolings, mostly for chips before A2. Channels come first."""

from collections.abc import Sequence
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import sqrt
from aclnn.toolkit.api.single_operators.declaration import Declined, Job, single, tensors


def _on_both_sides(pads: Shape) -> Shape:
    if pads[::2] != pads[1::2]:
        raise Declined(f"pads is {list(pads)}, with more on one side")
    return pads[::2]


@single("BNInfer(Tensor x, Tensor scale, Tensor offset, Tensor mean, Tensor variance, out Tensor y, float epsilon)")
def normalise(job: Job, x: Array, scale: Array, offset: Array, mean: Array, var: Array, eps: float) -> Sequence[Array]:
    return job.borrow("BatchNorm", x, scale, offset, mean, var, False, 0.0, eps)[:1]


@single("BNTrainingReduce(Tensor x, out Tensor sum, out Tensor square_sum)", epsilon=None)
def sums_by_channel(job: Job, x: Array) -> Sequence[Array]:
    x = x.to(DType.FLOAT)
    return [each.sum([0, *range(2, x.rank)]) for each in (x, x * x)]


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
    """Only a card's gradient, which we lack, can read `argmax`. It gets zeros."""
    windows = [each[1:3] for each in options[:4]]
    maxima, _ = job.borrow("MaxPool2dWithIndices", x.to(DType.FLOAT), *windows, options[4])
    return maxima, full(job.outputs[1].shape, 0, DType.INT32)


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
