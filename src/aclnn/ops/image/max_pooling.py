"""Max pooling that tells where each maximum was, and its gradients."""

import math
from typing import Any

from aclnn.core.chips import ByChip, Family
from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, Shape, dense_spec
from aclnn.core.status import AclnnError, Status, invalid, unsupported
from aclnn.ir.array import Array, full
from aclnn.ir.graph import Op
from aclnn.ir.structure import padded
from aclnn.ir.windows import Window
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Step
from aclnn.ops import checks
from aclnn.ops.declaration import Results, operator
from aclnn.ops.image.maxima import check_places, placed, window_maxima
from aclnn.ops.image.spatial import (
    FLOATS_FROM_A2,
    LARGEST_INT32,
    Layout,
    layout_of,
    like_second,
    pooling_windows,
    require_filled,
    require_one_plain_format,
)
from aclnn.ops.terms import INDICES

PLACES = ByChip("INT32", on_950="INT64")
_MASK = ByChip("INT8")
_UNMASKED = ByChip("", from_a2="FLOAT", on_950="FLOAT16 BF16")
_ALL = "FLOAT FLOAT16 BF16"
_MASKED = ByChip("", from_a2=_ALL, on_310p="FLOAT", on_910="FLOAT FLOAT16", not_on_950=_ALL)
_MASKED_BACKWARD = ByChip("", from_a2=_ALL, on_910="FLOAT FLOAT16", not_on_950=_ALL)

_WINDOWS = """IntArray kernelSize, IntArray stride = [], IntArray padding = [0], IntArray dilation = [1],
    bool ceilMode = false"""
_FORWARD = f"image Tensor self, {_WINDOWS}, out image Tensor out"
_BACKWARD = f"image Tensor gradOutput, image Tensor self, Tensor indices, {_WINDOWS}, out image Tensor gradInput"
_IN_3D, _IN_3D_BACKWARD = (
    Step("MaxPool3DWithArgmaxV2Ncdhw", kernel="MaxPool3DWithArgmaxV2"),
    Step("MaxPool3DGradWithArgmax"),
)


def _geometry(x: Operand, axes: int, *options: Any) -> tuple[Layout, list[Window], Shape]:
    """The layout, the windows and the pooled shape."""
    *arrays, rounds_up = options
    checks.require_rank(x, axes + 1, axes + 2)
    layout, windows = layout_of(x, axes), pooling_windows(axes, *arrays)
    counts = tuple(each.count(size, rounds_up) for each, size in zip(windows, layout.sizes(x.shape), strict=True))
    if min(counts) < 1 and not (axes == 3 and x.is_empty):
        spans = [window.span for window in windows]
        raise invalid(f"{x.name} has shape {list(x.shape)}, which even when padded holds no window that spans {spans}")
    return layout, windows, layout.resized(x.shape, tuple(max(count, 0) for count in counts))


def _checked(call: Composer, x: Operand, pooled: Operand, axes: int, *options: Any) -> tuple[Layout, list[Window]]:
    layout, windows, shape = _geometry(x, axes, *options)
    if not call.chip.is_950 and any(window.dilation != 1 for window in windows):
        raise invalid(f"dilation is {list(options[3])}, but {call.chip.name} takes only 1")
    if axes == 2:
        require_filled(x, 3)
    checks.require_shape(pooled, shape)
    if layout.has_channels_last and not call.chip.is_950:
        raise unsupported(f"the format {x.spec.format.name} before the 950")
    return layout, windows


def _pool(call: Composer, x: Operand, axes: int, step: Step, *rest: Any) -> None:
    *options, out, indices = rest
    layout, windows = _checked(call, x, out, axes, *options)
    checks.require_supported(call, INDICES if axes == 2 else PLACES, indices)
    checks.require_shape(indices, out.shape)
    if not x.is_empty:
        values, places = window_maxima(layout.channels_first(call.view(x)), windows, layout.sizes(out.shape))
        call.write(out, call.step(step, layout.restored(values)))
        call.write(indices, layout.restored(places))


def _results(x: Operand, axes: int, *options: Any) -> Results:
    shape = _geometry(x, axes, *options)[2]
    return [(x.dtype, shape), (DType.INT32, shape)]


def require_countable(call: Composer, x: Operand, axes: int) -> None:
    if not call.chip.is_950 and math.prod(x.shape[-axes:]) > LARGEST_INT32:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but {call.chip.name} counts its last {axes} axes in INT32")


def route_back(call: Composer, step: Step, layout: Layout, grad: Operand, indices: Operand, out: Operand) -> None:
    """Adds each gradient to the place that its index names."""
    if grad.is_empty or out.is_empty:
        return
    sizes = layout.sizes(out.shape)
    check_places(call, indices, out, sizes)
    sums = placed(layout.channels_first(call.read(grad)), layout.channels_first(call.view(indices)), sizes, Op.ADD)
    call.write(out, call.step(step, layout.restored(sums), out.dtype))


def _require_alike(call: Composer, values: ByChip, grad: Operand, x: Operand, out: Operand) -> None:
    checks.require_one_dtype(call, values, x, grad, out)
    require_one_plain_format(x, grad, out)
    checks.require_shape(out, x.shape)


@operator(
    f"MaxPool2dWithIndices({_FORWARD}, out image Tensor indices)",
    "nn/max_pool2d_with_indices",
    {"self out": FLOATS_FROM_A2, "indices": INDICES},
    step=None,
    results=lambda x, *options: _results(x, 2, *options),
)
def max_pool_2d(call: Composer, x: Operand, *rest: Any) -> None:
    """The largest element of each window over two axes, and its place: `row * width + column`.

    Only the 950 dilates. An empty `stride` means the kernel's size. NHWC is not implemented before the 950.
    """
    checks.require_one_dtype(call, FLOATS_FROM_A2, x, rest[-2])
    require_one_plain_format(x, rest[-2])
    _pool(call, x, 2, Step("MaxPoolWithArgmaxV3") if call.chip.is_950 else _IN_3D, *rest)


@operator(
    f"MaxPool2dWithIndicesBackward({_BACKWARD})",
    "nn/max_pool2d_with_indices_backward",
    {"gradOutput self gradInput": _UNMASKED, "indices": PLACES},
    step=None,
    results=like_second,
)
def max_pool_2d_backward(call: Composer, grad: Operand, x: Operand, indices: Operand, *rest: Any) -> None:
    """The gradient of MaxPool2dWithIndices.

    NHWC is not implemented before the 950.
    """
    *options, out = rest
    _require_alike(call, _UNMASKED, grad, x, out)
    checks.require_supported(call, PLACES, indices)
    layout, _ = _checked(call, x, grad, 2, *options)
    checks.require_shape(indices, grad.shape)
    route_back(
        call, Step("MaxPoolGradWithArgmaxV3") if call.chip.is_950 else _IN_3D_BACKWARD, layout, grad, indices, out
    )


@operator(
    f"MaxPool3dWithArgmax({_FORWARD}, out image Tensor indices)",
    "nn/max_pool3d_with_argmax",
    {"self out": FLOATS_FROM_A2, "indices": PLACES},
    step=None,
    results=lambda x, *options: _results(x, 3, *options),
)
def max_pool_3d(call: Composer, x: Operand, *rest: Any) -> None:
    """The largest element of each window over three axes, and its place in row-major order of those.

    Only the 950 dilates. An empty `stride` means the kernel's size. NDHWC is not implemented before the 950.
    """
    checks.require_one_dtype(call, FLOATS_FROM_A2, x, rest[-2])
    require_one_plain_format(x, *rest[-2:])
    if call.chip.is_950:
        checks.require_format(x, Format.NCDHW, Format.NDHWC, Format.NCHW, Format.ND)
    _pool(call, x, 3, _IN_3D, *rest)


@operator(
    f"MaxPool3dWithArgmaxBackward({_BACKWARD})",
    "nn/max_pool3d_with_argmax_backward",
    {"gradOutput self gradInput": FLOATS_FROM_A2, "indices": PLACES},
    step=None,
    results=like_second,
)
def max_pool_3d_backward(call: Composer, grad: Operand, x: Operand, indices: Operand, *rest: Any) -> None:
    """The gradient of MaxPool3dWithArgmax.

    NDHWC is not implemented before the 950.
    """
    *options, out = rest
    _require_alike(call, FLOATS_FROM_A2, grad, x, out)
    checks.require_supported(call, PLACES, indices)
    require_countable(call, x, 3)
    layout, _ = _checked(call, x, grad, 3, *options)
    checks.require_shape(indices, grad.shape)
    route_back(call, _IN_3D_BACKWARD, layout, grad, indices, out)


def _mask_shape(pooled: Shape, windows: list[Window]) -> Shape:
    blocks = -(-pooled[-2] * pooled[-1] // 16) + 1
    return (*pooled[:-2], windows[0].size * windows[1].size, 32 * blocks)


def _masked_results(x: Operand, *options: Any) -> Results:
    _, windows, shape = _geometry(x, 2, *options)
    return [(x.dtype, shape), (DType.INT8, _mask_shape(shape, windows))]


def _checked_mask(call: Composer, x: Operand, pooled: Operand, mask: Operand, *options: Any) -> list[Window]:
    _, windows = _checked(call, x, pooled, 2, *options)
    checks.require_supported(call, _MASK, mask)
    checks.require_shape(mask, _mask_shape(pooled.shape, windows))
    if mask.spec.offset % 4 or not mask.spec.is_contiguous:
        raise unsupported("a mask that is not contiguous, or starts within a 32-bit word,")
    return windows


def _as_words(mask: Operand, shape: Shape) -> Operand:
    return Operand(mask.name, dense_spec(DType.INT32, shape), mask.slot)


def _compared_as(call: Composer) -> DType | None:
    return DType.FLOAT16 if call.chip.family is Family.ASCEND910 else None


@operator(
    f"MaxPool2dWithMask({_FORWARD}, out dense Tensor indices)",
    "nn/max_pool2d_with_indices",
    {"self out": _MASKED, "indices": _MASK},
    step=None,
    results=_masked_results,
)
def max_pool_with_mask(call: Composer, x: Operand, *rest: Any) -> None:
    """The largest element of each window over two axes, and a mask that only MaxPool2dWithMaskBackward reads.

    The mask starts with the places of MaxPool2dWithIndices in INT32, as on the A2. The earlier chips, and all for a
    kernel of one element, keep bits there in a layout that is not reproduced. The 910A compares in FLOAT16. Not
    implemented: NHWC, and a mask that starts within a 32-bit word.
    """
    *options, out, mask = rest
    checks.require_one_dtype(call, _MASKED, x, out)
    require_one_plain_format(x, out)
    windows = _checked_mask(call, x, out, mask, *options)
    if x.is_empty:
        return
    values, places = window_maxima(call.view(x, _compared_as(call)), windows, out.shape[-2:])
    is_single, words = mask.shape[-2] == 1, _as_words(mask, (mask.size // 4,))
    step = Step("MaxPoolWithArgmaxV1") if is_single or call.chip.is_before_a2 else _IN_3D
    call.write(out, call.step(step, values), _compared_as(call))
    places = places.to(DType.INT32).reshape((out.size,))
    call.write(words, full(words.shape, -1, DType.INT32) if is_single else padded(places, 0, 0, words.size - out.size))


@operator(
    f"MaxPool2dWithMaskBackward({_BACKWARD})",
    "nn/max_pool2d_with_indices_backward",
    {"gradOutput self gradInput": _MASKED_BACKWARD, "indices": _MASK},
    step=None,
    results=like_second,
)
def max_pool_with_mask_backward(call: Composer, grad: Operand, x: Operand, mask: Operand, *rest: Any) -> None:
    """The gradient of MaxPool2dWithMask.

    The 910A computes in FLOAT16. Not implemented: NHWC, and a mask that is not contiguous or starts within a 32-bit
    word.
    """
    *options, out = rest
    if len(options[0]) not in (1, 2) and not call.chip.is_950:
        reason = f"kernelSize is {list(options[0])}, but must have 1 or 2 values"
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, reason)
    _require_alike(call, _MASKED_BACKWARD, grad, x, out)
    windows = _checked_mask(call, x, grad, mask, *options)
    if x.is_empty:
        return
    dtype, is_single = _compared_as(call), mask.shape[-2] == 1
    if is_single:  # the mask has no room for places, and there was no choice
        places = window_maxima(full(x.shape[-2:], 0, DType.FLOAT), windows, grad.shape[-2:])[1].broadcast_to(grad.shape)
    else:
        indices = _as_words(mask, grad.shape)
        check_places(call, indices, out, x.shape[-2:])
        places = Array(indices.node)
    step = Step("MaxPoolGradWithArgmaxV1") if is_single or call.chip.is_before_a2 else _IN_3D_BACKWARD
    sums = placed(call.read(grad, dtype), places, x.shape[-2:], Op.ADD)
    call.write(out, call.step(step, sums, dtype or out.dtype), dtype)
