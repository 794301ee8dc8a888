"""Pooling to a given size: window `i` of `n` runs from `floor(i * size / n)` to `ceil((i + 1) * size / n)`."""

import math

from aclnn.core.chips import ByChip, Family
from aclnn.core.dtypes import DType
from aclnn.core.spec import CHANNELS_FIRST, Format, Shape
from aclnn.core.status import Status, invalid, undefined
from aclnn.ir.array import full
from aclnn.level0 import kernels
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import kernel_refused
from aclnn.ops import checks
from aclnn.ops.declaration import operator
from aclnn.ops.failures import failing_as
from aclnn.ops.image import averaging_routes as routes
from aclnn.ops.image.averages import adaptive_gradient, adaptive_means
from aclnn.ops.image.max_pooling import PLACES, ROUTED_BACK, by_volumes, require_countable, route_back
from aclnn.ops.image.maxima import adaptive_maxima
from aclnn.ops.image.spatial import (
    FLOATS,
    FLOATS_FROM_A2,
    ON_310B_AND_910,
    Layout,
    layout_of,
    like_second,
    require_filled,
    require_one_plain_format,
)
from aclnn.ops.image.trails import Kernel, Trail, on_ai_core, on_ai_cpu
from aclnn.ops.image.windows import require_values
from aclnn.ops.terms import INDICES

_MEANS = on_ai_core("AdaptiveAvgPool3d", ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16"))
_MEANS_BACK, _MAXIMA = on_ai_core("AdaptiveAvgPool3dGrad", FLOATS_FROM_A2), on_ai_core("AdaptiveMaxPool3d")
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
    if _is_whole(out, 2):
        trail = Trail(call, x).through(routes.MEAN, out.shape)
    elif chip.is_950:
        trail = Trail(call, x).through(on_ai_core("AdaptiveAvgPool2d"), out.shape)
    elif chip.family in ON_310B_AND_910:
        trail = routes.adaptive_by_products(call, Trail(call, x), counts)
    else:
        trail = _means_in_volumes(Trail(call, x).reshaped((*(1, *x.shape)[-4:-2], 1, *x.shape[-2:])), (1, *counts))
    trail.shaped(out.shape).write(out, adaptive_means(trail.numbers, counts))


def _means_in_volumes(x: Trail, counts: Shape) -> Trail:
    return x.channels_last().through(_MEANS, (x.shape[0], *counts, x.shape[-1])).channels_first()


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
    if x.is_empty:
        return
    trail = Trail(call, x)
    if _is_whole(out, 3) or call.chip.is_950:
        trail.through(routes.MEAN if _is_whole(out, 3) else _MEANS, out.shape)
    else:
        _means_in_volumes(trail.reshaped((1, *x.shape)[-5:]), counts).shaped(out.shape)
    trail.write(out, adaptive_means(trail.numbers, counts))


def _require_pooled(grad: Operand, x: Operand, axes: int, least: int) -> None:
    checks.require_rank(grad, x.rank)
    checks.require_shape(grad, _shape(x, axes, grad.shape[-axes:], least))


def _spread_evenly(call: Composer, grad: Trail, x: Operand, axes: int, out: Operand) -> None:
    """From one window. Its share is a FLOAT, and then rounded as the gradient is."""
    shares = Trail.of_constant(call, x.dtype, ()).through(Kernel(kernels.FILL), x.shape)
    share = full((), 1 / math.prod(x.shape[-axes:]), DType.FLOAT).to(x.dtype).to(grad.numbers.dtype)
    shares.through(routes.MUL, x.shape, grad).cast(out.dtype).write(out, grad.numbers * share)


def _means_back_in_volumes(grad: Trail, x: Trail, axes: int) -> Trail:
    """All channels of the batch count as those of one volume."""
    channels = math.prod(x.shape[:-axes])
    grad.reshaped((channels, *(1, *grad.shape[-axes:])[-3:])).transposed(1, 2, 3, 0)
    return grad.through(_MEANS_BACK, (*(1, *x.shape[-axes:])[-3:], channels), x).transposed(3, 0, 1, 2)


@operator(
    f"AdaptiveAvgPool2dBackward({_AVERAGE_BACKWARD})",
    "nn/adaptive_avg_pool2d_backward",
    FLOATS,
    step=None,
    results=like_second,
)
def adaptive_avg_pool_2d_backward(call: Composer, grad: Operand, x: Operand, out: Operand) -> None:
    """The gradient of AdaptiveAvgPool2d.

    Before A2, more than one window takes matrix products in FLOAT16.
    """
    _require_pooled(grad, x, 2, 0)
    checks.require_rank(out, x.rank)
    checks.require_shape(out, x.shape[:-2] + out.shape[-2:])
    checks.require_one_dtype(call, FLOATS, x, grad)
    require_one_plain_format(x, grad)
    if x.is_empty or grad.is_empty:
        return
    trail, image = Trail(call, grad), Trail(call, x)
    if _is_whole(grad, 2):
        return _spread_evenly(call, trail, x, 2, out)
    if call.chip.is_950:
        trail.through(on_ai_core("AdaptiveAvgPool2dGrad"), x.shape)
    elif call.chip.is_before_a2:
        routes.adaptive_back_by_products(call, trail, x.shape[-2:])
    else:
        _means_back_in_volumes(trail, image, 2).reshaped(out.shape)
    trail.write(out, adaptive_gradient(trail.numbers, x.shape[-2:]))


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
    _require_pooled(grad, x, 3, 1)
    checks.require_shape(out, out.shape[:1] + x.shape[1:] if call.chip.is_950 else x.shape)
    require_filled(x, x.rank - call.chip.is_950)
    is_whole = _is_whole(grad, 3)
    checks.require_one_dtype(call, _WITH_DOUBLE if is_whole or call.chip.is_before_a2 else FLOATS, x, grad, out)
    require_one_plain_format(x, grad, out)
    if call.chip.family is Family.ASCEND910 and not is_whole:
        raise invalid(f"gradOutput has shape {list(grad.shape)}, but {call.chip.name} takes only one window")
    if x.is_empty:
        return
    trail, image = Trail(call, grad), Trail(call, x)
    if is_whole:
        return _spread_evenly(call, trail, x, 3, out)
    if call.chip.is_950:
        trail.through(_MEANS_BACK, x.shape, image)
    else:
        _means_back_in_volumes(trail, image, 3).shaped(x.shape)
    trail.write(out, adaptive_gradient(trail.numbers, x.shape[-3:]))


def _is_even(sizes: Shape, counts: Shape) -> bool:
    """From A2 on, windows of one size go to the kernel of plain pooling."""
    return not any(size % count for size, count in zip(sizes, counts, strict=True))


@operator(
    f"AdaptiveMaxPool2d({_MAXIMUM})",
    "nn/adaptive_max_pool2d",
    {"self outputOut": _WITH_DOUBLE, "indicesOut": _LONG_PLACES},
    step=None,
    results=lambda x, counts: [(dtype, _shape(x, 2, counts)) for dtype in (x.dtype, DType.INT64)],
)
def adaptive_max_pool_2d(call: Composer, x: Operand, counts: Shape, out: Operand, indices: Operand) -> None:
    """The maxima of windows that cover the last two axes, `outputSize` of them along each, and their places.

    A place is `row * width + column`. From A2 on, the results have the channels first even for NHWC, but for DOUBLE.
    """
    checks.require_one_dtype(call, _WITH_DOUBLE, x, out)
    _shape(x, 2, counts)
    checks.require_supported(call, _LONG_PLACES, indices)
    checks.require_shape(indices, out.shape)
    require_filled(x, x.rank - 1)
    if x.is_empty:
        return
    layout, is_general = layout_of(x, 2), call.chip.is_before_a2 or x.dtype is DType.DOUBLE
    with failing_as(Status.ACLNN_ERR_INNER_NULLPTR):
        if is_general:
            layout = layout if x.rank == 4 else Layout(2)
            trail, found = _maxima_on_ai_cpu(Trail(call, x), x, layout.resized(x.shape, counts), out, indices)
        else:
            trail, found = _maxima_on_ai_core(call, Trail(call, x), counts, out, indices)
    values, places = adaptive_maxima(layout.channels_first(trail.operand), counts)
    if is_general:
        values, places = layout.restored(values), layout.restored(places)
    elif out.shape != values.shape:
        call.depart(f"outputOut has shape {list(out.shape)}, but a card fills it as one of {list(values.shape)}")
    trail.write(out, values)
    found.write(indices, places)


def _maxima_on_ai_cpu(trail: Trail, x: Operand, shape: Shape, out: Operand, indices: Operand) -> tuple[Trail, Trail]:
    if x.rank == 4:
        checks.require_format(x, Format.NCHW, Format.NHWC)
    found = trail.through(on_ai_cpu("AdaptiveMaxPool2d"), shape).beside(DType.INT64)
    return (trail, found) if x.rank == 4 else (trail.labelled(out.spec.format), found.labelled(indices.spec.format))


def _maxima_on_ai_core(call: Composer, x: Trail, counts: Shape, out: Operand, indices: Operand) -> tuple[Trail, Trail]:
    if x.format is Format.NHWC:
        x.transposed(0, 3, 1, 2)
    shape, is_even = x.shape[:-2] + counts, _is_even(x.shape[-2:], counts)
    if is_even:
        found = by_volumes(call, x, shape).beside(DType.INT32)
    elif call.chip.is_950:
        if routes.as_batch(x).format is not Format.NCHW:
            x.doubted(f"self is {x.format.name}, for which a card works out the results' shape as for NHWC")
            shape = (x.shape[0], *counts, x.shape[3])
        found = x.through(on_ai_core("AdaptiveMaxPool2d"), (1, *shape)[-4:]).beside(DType.INT32)
    else:
        found = x.labelled(Format.ND).through(_MAXIMA, shape).beside(DType.INT32)
    for each, target in ((x, out), (found.cast(DType.INT64), indices)):
        each.reshaped(out.shape).shaped(out.shape, target.spec.format if is_even else None)
    return x, found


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
    compared = len(counts)
    counts = _three_counts(x, counts) if call.chip.is_950 else counts
    _shape(x, 3, counts)
    for each in (out, indices):
        checks.require_rank(each, 4, 5)
    checks.require_shape(out, x.shape[: out.rank - 3] + counts)
    if indices.shape[:compared] != out.shape[:compared]:
        checks.require_shape(indices, out.shape)
    checks.require_supported(call, PLACES, indices)
    require_filled(x, x.rank - 1)
    if indices.dtype is DType.INT32:
        require_countable(call, x, 3)
    if x.is_empty:
        return
    trail, shape, is_even = Trail(call, x), x.shape[:-3] + counts, _is_even(x.shape[-3:], counts)
    if is_even:
        found = by_volumes(call, trail, shape, 3).beside(indices.dtype)
    else:
        found = trail.through(_MAXIMA, shape).beside(indices.dtype)
    for result, target in ((trail, out), (found, indices)):
        result.shaped(shape, target.spec.format if is_even or x.rank == 4 else None).require_shape(target)
    values, places = adaptive_maxima(trail.operand, counts)
    trail.write(out, values)
    found.write(indices, places)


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
        checks.require_rank(x, axes + 1, axes + 2)
        checks.require_rank(grad, x.rank)
        checks.require_shape(out, x.shape)
        checks.require_shape(indices, grad.shape)
        require_one_plain_format(x, grad, indices, out)
        if not call.chip.is_950:
            require_countable(call, x, axes)
        if grad.is_empty or x.is_empty:
            return
        trails = {each: Trail(call, each) for each in ((x, grad, indices) if axes == 2 else (grad, indices, x))}
        trail, image, found = trails[grad], trails[x], trails[indices]
        is_plain = not call.chip.is_950 and _is_even(x.shape[-axes:], grad.shape[-axes:])
        kernel = ROUTED_BACK if is_plain else on_ai_core("AdaptiveMaxPool3DGrad")
        trail.through(kernel, x.shape, image, found.cast(DType.INT32) if axes == 2 else found)
        trail.labelled(Format.NCL if x.rank == 3 else out.spec.format).require_copyable(out)
        if grad.shape[:-axes] != x.shape[:-axes]:
            fault = f"gradOutput has shape {list(grad.shape)}, but must start as that of self does, {list(x.shape)}"
            raise undefined(fault) if is_plain else kernel_refused(fault)
        route_back(call, trail, Layout(axes), indices, out)


_declare_maximum_backward(2, INDICES)
_declare_maximum_backward(3, PLACES)
