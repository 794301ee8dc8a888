"""Pooling to a given size: window `i` of `n` runs from `floor(i * size / n)` to `ceil((i + 1) * size / n)`."""

from aclnn.core.chips import ByChip, Family
from aclnn.core.dtypes import DType
from aclnn.core.spec import CHANNELS_FIRST, Format, Shape
from aclnn.core.status import invalid, unsupported
from aclnn.level0.composer import Composer, require_copyable
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Step
from aclnn.ops import checks
from aclnn.ops.declaration import operator
from aclnn.ops.image.averages import adaptive_gradient, adaptive_means
from aclnn.ops.image.max_pooling import PLACES, require_countable, route_back
from aclnn.ops.image.maxima import adaptive_maxima
from aclnn.ops.image.spatial import (
    BEFORE_A2,
    FLOATS,
    FLOATS_FROM_A2,
    ON_310B_AND_910,
    Layout,
    like_second,
    require_built,
    require_filled,
    require_one_plain_format,
)
from aclnn.ops.image.windows import require_values
from aclnn.ops.terms import INDICES

_WITH_DOUBLE = ByChip("FLOAT FLOAT16 DOUBLE", from_a2="BF16")
_LONG_PLACES = ByChip("INT64")
_AVERAGE = "image Tensor self, IntArray outputSize, out image Tensor out"
_AVERAGE_BACKWARD = "image Tensor gradOutput, image Tensor self, out image Tensor out"
_MAXIMUM = "image Tensor self, IntArray outputSize, out image Tensor outputOut, out image Tensor indicesOut"
_MAXIMUM_BACKWARD = "image Tensor gradOutput, image Tensor self, image Tensor indices, out image Tensor gradInput"


def _shape(x: Operand, axes: int, counts: Shape, least: int = 1) -> Shape:
    checks.require_rank(x, axes + 1, axes + 2)
    require_values("outputSize", counts, [axes], least)
    return x.shape[:-axes] + counts


def _is_whole(pooled: Operand, axes: int) -> bool:
    return pooled.shape[-axes:] == (1,) * axes


@operator(
    f"AdaptiveAvgPool2d({_AVERAGE})",
    "nn/adaptive_avg_pool2d",
    FLOATS,
    step=None,
    results=lambda x, counts: [(x.dtype, _shape(x, 2, counts, 0))],
)
def adaptive_avg_pool_2d(call: Composer, x: Operand, counts: Shape, out: Operand) -> None:
    """The means of windows that cover the last two axes, `outputSize` of them along each.

    The format is NCHW, or NCL for three axes; arrays count as such.
    """
    chip = call.chip
    checks.require_one_dtype(call, FLOATS, x, out)
    checks.require_shape(out, _shape(x, 2, counts, 0 if chip.is_950 else 1))
    for each in (x, out):
        checks.require_format(each, CHANNELS_FIRST[x.rank])
    if chip.is_950:
        require_filled(x, 2)
    if x.is_empty or out.is_empty:
        return
    name = (
        "AdaptiveAvgPool2d" if chip.is_950 else "BatchMatMul" if chip.family in ON_310B_AND_910 else "AdaptiveAvgPool3d"
    )
    step = Step("ReduceMean" if _is_whole(out, 2) else name)
    call.write(out, call.step(step, adaptive_means(call.read(x), counts), x.dtype))


@operator(
    f"AdaptiveAvgPool3d({_AVERAGE})",
    "nn/adaptive_avg_pool3d",
    FLOATS,
    step=None,
    results=lambda x, counts: [(x.dtype, _shape(x, 3, counts))],
)
def adaptive_avg_pool_3d(call: Composer, x: Operand, counts: Shape, out: Operand) -> None:
    """The means of windows that cover the last three axes, `outputSize` of them along each.

    The 310B and 910A take only one window.
    """
    checks.require_one_dtype(call, FLOATS, x, out)
    checks.require_shape(out, _shape(x, 3, counts))
    require_filled(x, x.rank - call.chip.is_950)
    require_one_plain_format(x, out)
    if call.chip.is_950:
        checks.require_format(x, Format.NCDHW, Format.NCHW, Format.ND)
    if not x.is_empty:
        require_built(call, x, () if _is_whole(out, 3) else ON_310B_AND_910)
        step = Step("ReduceMean" if _is_whole(out, 3) else "AdaptiveAvgPool3d")
        call.write(out, call.step(step, adaptive_means(call.read(x), counts), x.dtype))


def _require_pooled(grad: Operand, x: Operand, out: Operand, axes: int, least: int) -> None:
    checks.require_rank(grad, x.rank)
    checks.require_shape(grad, _shape(x, axes, grad.shape[-axes:], least))
    checks.require_shape(out, x.shape)


@operator(
    f"AdaptiveAvgPool2dBackward({_AVERAGE_BACKWARD})",
    "nn/adaptive_avg_pool2d_backward",
    FLOATS,
    step=None,
    results=like_second,
)
def adaptive_avg_pool_2d_backward(call: Composer, grad: Operand, x: Operand, out: Operand) -> None:
    """The gradient of AdaptiveAvgPool2d."""
    _require_pooled(grad, x, out, 2, 0)
    checks.require_one_dtype(call, FLOATS, x, grad)
    require_one_plain_format(x, grad)
    if x.is_empty or grad.is_empty:
        return
    chip, values = call.chip, adaptive_gradient(call.read(grad), x.shape[-2:])
    if _is_whole(grad, 2):
        return call.write(out, call.step(Step("Mul"), values, x.dtype), x.dtype)
    name = "AdaptiveAvgPool2dGrad" if chip.is_950 else "BatchMatMul" if chip.is_before_a2 else "AdaptiveAvgPool3dGrad"
    values = call.step(Step(name), values, x.dtype)
    require_copyable(values, out)
    call.write(out, values)


@operator(
    f"AdaptiveAvgPool3dBackward({_AVERAGE_BACKWARD})",
    "nn/adaptive_avg_pool3d_backward",
    _WITH_DOUBLE,
    step=None,
    results=like_second,
)
def adaptive_avg_pool_3d_backward(call: Composer, grad: Operand, x: Operand, out: Operand) -> None:
    """The gradient of AdaptiveAvgPool3d.

    DOUBLE, and the chips before A2, take only one window.
    """
    _require_pooled(grad, x, out, 3, 1)
    require_filled(x, x.rank - call.chip.is_950)
    is_whole = _is_whole(grad, 3)
    checks.require_one_dtype(call, _WITH_DOUBLE if is_whole or call.chip.is_before_a2 else FLOATS, x, grad, out)
    require_one_plain_format(x, grad, out)
    if call.chip.family is Family.ASCEND910 and not is_whole:
        raise invalid(f"gradOutput has shape {list(grad.shape)}, but {call.chip.name} takes only one window")
    if not x.is_empty:
        require_built(call, x, () if is_whole else BEFORE_A2)
        step = Step("Mul" if is_whole else "AdaptiveAvgPool3dGrad")
        call.write(out, call.step(step, adaptive_gradient(call.read(grad), x.shape[-3:]), x.dtype))


def _write_maxima(call: Composer, name: str, x: Operand, counts: Shape, out: Operand, indices: Operand) -> None:
    """From A2 on, windows of one size go to the kernel of plain pooling."""
    if x.is_empty:
        return
    is_even = not any(size % count for size, count in zip(x.shape[-len(counts) :], counts, strict=True))
    is_plain = is_even and x.dtype is not DType.DOUBLE and not call.chip.is_before_a2
    values, places = adaptive_maxima(call.view(x), counts)
    call.write(out, call.step(Step("MaxPool3DWithArgmaxV2Ncdhw" if is_plain else name), values))
    call.write(indices, places)


@operator(
    f"AdaptiveMaxPool2d({_MAXIMUM})",
    "nn/adaptive_max_pool2d",
    {"self outputOut": _WITH_DOUBLE, "indicesOut": _LONG_PLACES},
    step=None,
    results=lambda x, counts: [(dtype, _shape(x, 2, counts)) for dtype in (x.dtype, DType.INT64)],
)
def adaptive_max_pool_2d(call: Composer, x: Operand, counts: Shape, out: Operand, indices: Operand) -> None:
    """The maxima of windows that cover the last two axes, `outputSize` of them along each, and their places.

    A place is `row * width + column`. NHWC is not implemented.
    """
    checks.require_one_dtype(call, _WITH_DOUBLE, x, out)
    shape = _shape(x, 2, counts)
    checks.require_supported(call, _LONG_PLACES, indices)
    require_filled(x, x.rank - 1)
    if x.spec.format is Format.NHWC:
        raise unsupported("the format NHWC")
    for each in (out, indices):
        checks.require_shape(each, shape)
    is_general = call.chip.is_before_a2 or x.dtype is DType.DOUBLE
    if is_general and x.rank == 4 and not x.is_empty:
        checks.require_format(x, Format.NCHW, Format.NHWC)
    _write_maxima(call, f"AdaptiveMaxPool{2 if is_general or call.chip.is_950 else 3}d", x, counts, out, indices)


def _three_counts(x: Operand, counts: Shape) -> Shape:
    return counts * 3 if len(counts) == 1 else counts or x.shape[-3:]


@operator(
    f"AdaptiveMaxPool3d({_MAXIMUM})",
    "nn/adaptive_max_pool3d",
    {"self outputOut": FLOATS_FROM_A2, "indicesOut": PLACES},
    step=None,
    results=lambda x, counts: [(dtype, _shape(x, 3, _three_counts(x, counts))) for dtype in (x.dtype, DType.INT32)],
)
def adaptive_max_pool_3d(call: Composer, x: Operand, counts: Shape, out: Operand, indices: Operand) -> None:
    """The maxima of windows that cover the last three axes, `outputSize` of them along each, and their places.

    The format is NCDHW or NCHW; arrays count as such. The 950 also takes ND, and one size for all axes, or none to keep
    them.
    """
    checks.require_one_dtype(call, FLOATS_FROM_A2, x, out)
    checks.require_format(x, Format.NCDHW, Format.NCHW, *([Format.ND] if call.chip.is_950 else []))
    checks.require_same_format(out, x)
    counts = _three_counts(x, counts) if call.chip.is_950 else counts
    for each in (out, indices):
        checks.require_shape(each, _shape(x, 3, counts))
    checks.require_supported(call, PLACES, indices)
    require_filled(x, x.rank - 1)
    require_countable(call, x, 3)
    _write_maxima(call, "AdaptiveMaxPool3d", x, counts, out, indices)


def _declare_maximum_backward(axes: int, places: ByChip) -> None:
    @operator(
        f"AdaptiveMaxPool{axes}dBackward({_MAXIMUM_BACKWARD})",
        f"nn/adaptive_max_pool{axes}d_backward",
        {"gradOutput self gradInput": FLOATS_FROM_A2, "indices": places},
        step=None,
        results=like_second,
        doc=f"The gradient of AdaptiveMaxPool{axes}d.",
    )
    def backward(call: Composer, grad: Operand, x: Operand, indices: Operand, out: Operand) -> None:
        checks.require_one_dtype(call, FLOATS_FROM_A2, x, grad, out)
        checks.require_supported(call, places, indices)
        _require_pooled(grad, x, out, axes, 0)
        checks.require_shape(indices, grad.shape)
        require_one_plain_format(x, grad, indices, out)
        require_countable(call, x, axes)
        pairs = zip(x.shape[-axes:], grad.shape[-axes:], strict=True)
        is_plain = not (call.chip.is_950 or grad.is_empty or any(size % count for size, count in pairs))
        step = Step("MaxPool3DGradWithArgmax" if is_plain else "AdaptiveMaxPool3DGrad")
        route_back(call, step, Layout(axes), grad, indices, out)


_declare_maximum_backward(2, INDICES)
_declare_maximum_backward(3, PLACES)
