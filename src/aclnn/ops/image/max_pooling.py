"""Max pooling that tells where each maximum was, and its gradients."""

import math
from typing import Any

from aclnn.core.chips import ByChip, Chip, Family
from aclnn.core.dtypes import DType, dtypes
from aclnn.core.spec import CHANNELS_FIRST, Format, Shape, Spec, dense_spec
from aclnn.core.status import AclnnError, Status, invalid, unsupported
from aclnn.ir.array import Array, full
from aclnn.ir.graph import Op
from aclnn.ir.structure import padded
from aclnn.ir.windows import Window
from aclnn.level0 import moves
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import step_failed
from aclnn.ops import checks
from aclnn.ops.declaration import Results, operator
from aclnn.ops.image.averaging_routes import as_batch
from aclnn.ops.image.maxima import check_places, placed, window_maxima
from aclnn.ops.image.spatial import (
    FLOATS_FROM_A2,
    Layout,
    layout_of,
    like_second,
    pooling_windows,
    require_filled,
    require_one_plain_format,
)
from aclnn.ops.image.trails import Trail, on_ai_core
from aclnn.ops.terms import INDICES, LARGEST_INT32

PLACES = ByChip("INT32", on_950="INT64")
_MASK, _PLACES_BACK = ByChip("INT8"), ByChip("INT32 INT8", on_950="INT64", not_on_950="INT8")
_UNMASKED = ByChip("", from_a2="FLOAT", on_950="FLOAT16 BF16")
_ALL = "FLOAT FLOAT16 BF16"
_BEFORE_950 = ByChip(_ALL, not_on_950=_ALL)
_MASKED = ByChip("", from_a2=_ALL, on_310p="FLOAT", on_910="FLOAT FLOAT16", not_on_950=_ALL)
_MASKED_BACKWARD = ByChip("", from_a2=_ALL, on_910="FLOAT FLOAT16", not_on_950=_ALL)

_WINDOWS = """IntArray kernelSize, IntArray stride = [], IntArray padding = [0], IntArray dilation = [1],
    bool ceilMode = false"""
_FORWARD = f"image Tensor self, {_WINDOWS}, out image Tensor out"
_BACKWARD = f"image Tensor gradOutput, image Tensor self, Tensor indices, {_WINDOWS}, out image Tensor gradInput"
ROUTED_BACK = on_ai_core("MaxPool3DGradWithArgmax")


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


def _require_undilated(call: Composer, windows: list[Window]) -> None:
    if not call.chip.is_950 and any(window.dilation != 1 for window in windows):
        raise invalid(f"dilation is {[window.dilation for window in windows]}, but {call.chip.name} takes only 1")


def _checked_planes(call: Composer, x: Operand, pooled: Operand, *options: Any) -> tuple[Layout, list[Window]]:
    layout, windows, shape = _geometry(x, 2, *options)
    _require_undilated(call, windows)
    require_filled(x, 3)
    checks.require_shape(pooled, shape)
    return layout, windows


def _counted(x: Operand, windows: list[Window], rounds_up: bool) -> Shape:
    """The pooled shape with the channels first, whatever the format."""
    sizes = x.shape[-len(windows) :]
    return (*x.shape[: -len(windows)], *(each.count(n, rounds_up) for each, n in zip(windows, sizes, strict=True)))


def by_volumes(call: Composer, x: Trail, shape: Shape, axes: int = 2) -> Trail:
    """The kernel for three axes, which also takes planes."""
    if not call.chip.is_950 and math.prod(x.shape[-axes:]) > LARGEST_INT32:
        raise step_failed(f"self has shape {list(x.shape)}, but {call.chip.name} counts its last {axes} axes in INT32")
    return x.through(on_ai_core("MaxPool3DWithArgmaxV2"), shape)


def _has_channels_first(call: Composer, trail: Trail, layout: Layout) -> Trail:
    fault = f"self is {trail.format.name}, but this kernel of {call.chip.name} has the channels first"
    return trail.doubted(fault, layout.has_channels_last)


def _write_maxima(trails: tuple[Trail, Trail], layout: Layout, windows: list[Window], *outs: Operand) -> None:
    for trail, out in zip(reversed(trails), reversed(outs), strict=True):
        trail.require_copyable(out)
    results = window_maxima(layout.channels_first(trails[0].operand), windows, layout.sizes(outs[0].shape))
    for trail, out, result in zip(trails, outs, results, strict=True):
        trail.write(out, layout.restored(result))


def _results(x: Operand, axes: int, *options: Any) -> Results:
    shape = _geometry(x, axes, *options)[2]
    return [(x.dtype, shape), (DType.INT32, shape)]


def require_countable(call: Composer, x: Operand, axes: int) -> None:
    if math.prod(x.shape[-axes:]) > LARGEST_INT32:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but {call.chip.name} counts its last {axes} axes in INT32")


def route_back(call: Composer, grad: Trail, layout: Layout, indices: Operand, out: Operand) -> None:
    """Adds each gradient to the place that its index names."""
    grad.require_copyable(out)
    sizes = layout.sizes(out.shape)
    check_places(call, indices, out, sizes)
    sums = placed(layout.channels_first(grad.numbers), layout.channels_first(Array(indices.node)), sizes, Op.ADD)
    grad.write(out, layout.restored(sums))


def _misfit(x: Operand, shape: Shape) -> str:
    if x.shape == shape:
        return ""
    return f"{x.name} has shape {list(x.shape)}, where the other arguments call for {list(shape)}"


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

    Only the 950 dilates. An empty `stride` means the kernel's size. Only the 950 takes NHWC.
    """
    *options, out, indices = rest
    checks.require_one_dtype(call, FLOATS_FROM_A2, x, out)
    require_one_plain_format(x, out)
    layout, windows = _checked_planes(call, x, out, *options)
    checks.require_supported(call, INDICES, indices)
    checks.require_shape(indices, out.shape)
    if x.is_empty:
        return
    trail, format = Trail(call, x), out.spec.format
    if call.chip.is_950:
        if x.rank == 4 and format not in (Format.NCHW, Format.NHWC, Format.ND):
            raise step_failed(f"self has format {format.name}, but with four axes must have NCHW, NHWC or ND")
        found = trail.through(on_ai_core("MaxPoolWithArgmaxV3"), out.shape).beside(indices.dtype)
        trail.shaped(out.shape, format if x.rank == 3 else None)
    else:
        by_volumes(call, _has_channels_first(call, trail, layout), _counted(x, windows, options[4]))
        found = trail.beside(DType.INT32)
        trail.labelled(format)
        found.labelled(indices.spec.format if x.rank == 3 else format)
        trail.require_shape(out)
    _write_maxima((trail, found.cast(indices.dtype)), layout, windows, out, indices)


@operator(
    f"MaxPool2dWithIndicesBackward({_BACKWARD})",
    "nn/max_pool2d_with_indices_backward",
    {"gradOutput self gradInput": _UNMASKED, "indices": PLACES},
    step=None,
    results=like_second,
)
def max_pool_2d_backward(call: Composer, grad: Operand, x: Operand, indices: Operand, *rest: Any) -> None:
    """The gradient of MaxPool2dWithIndices."""
    *options, out = rest
    _require_alike(call, _UNMASKED, grad, x, out)
    checks.require_supported(call, _PLACES_BACK, indices)
    checks.require_plain_format(indices)
    checks.require_rank(indices, 3, 4)
    layout, _ = _checked_planes(call, x, grad, *options)
    if x.is_empty:
        return
    image, trail, found = (Trail(call, each) for each in (x, grad, indices))
    if x.rank == 3 or not call.chip.is_950:
        found.labelled(CHANNELS_FIRST[x.rank])
    if call.chip.is_950:
        trail.through(on_ai_core("MaxPoolGradWithArgmaxV3"), x.shape, image, found)
    else:
        _has_channels_first(call, trail, layout).through(ROUTED_BACK, x.shape, image, found)
    trail.shaped(x.shape, out.spec.format if x.rank == 3 or not call.chip.is_950 else None)
    trail.doubted(_misfit(indices, grad.shape)).doubted("indices is INT8, and not INT32", indices.dtype is DType.INT8)
    route_back(call, trail, layout, indices, out)


@operator(
    f"MaxPool3dWithArgmax({_FORWARD}, out image Tensor indices)",
    "nn/max_pool3d_with_argmax",
    {"self out": FLOATS_FROM_A2, "indices": PLACES},
    step=None,
    results=lambda x, *options: _results(x, 3, *options),
    before_nulls=lambda chip, *_: _require_chip(FLOATS_FROM_A2, chip),
)
def max_pool_3d(call: Composer, x: Operand, *rest: Any) -> None:
    """The largest element of each window over three axes, and its place in row-major order of those.

    Only the 950 dilates. An empty `stride` means the kernel's size. Only the 950 takes NDHWC.
    """
    kernel, stride, padding, dilation, rounds_up, out, indices = rest
    checks.require_one_dtype(call, FLOATS_FROM_A2, x, out)
    checks.require_supported(call, PLACES, indices)
    checks.require_rank(x, 4, 5)
    for each in (out, indices):
        checks.require_same_format(each, x)
    if call.chip.is_950:
        checks.require_format(x, Format.NCDHW, Format.NDHWC, Format.NCHW, Format.ND)
    windows = pooling_windows(3, kernel, stride, padding, dilation, least_dilation=-(2**63))
    _require_undilated(call, windows)
    if x.is_empty or out.is_empty:
        return
    layout, trail = layout_of(x, 3), Trail(call, x)
    counts = (each.count(size, rounds_up) for each, size in zip(windows, layout.sizes(x.shape), strict=True))
    trails = trail, by_volumes(call, trail, layout.resized(x.shape, tuple(counts)), 3).beside(indices.dtype)
    for each, target in zip(trails, (out, indices), strict=True):
        each.labelled(target.spec.format).require_shape(target)
    trail.doubted("dilation has a value below 1", min(dilation) < 1).doubted(_misfit(out, trail.shape))
    if not call.chip.is_950:
        _has_channels_first(call, trail, layout)
    _write_maxima(trails, layout, windows, out, indices)


@operator(
    f"MaxPool3dWithArgmaxBackward({_BACKWARD})",
    "nn/max_pool3d_with_argmax_backward",
    {"gradOutput self gradInput": FLOATS_FROM_A2, "indices": PLACES},
    step=None,
    results=like_second,
)
def max_pool_3d_backward(call: Composer, grad: Operand, x: Operand, indices: Operand, *rest: Any) -> None:
    """The gradient of MaxPool3dWithArgmax.

    The channels come first.
    """
    *options, out = rest
    _require_alike(call, FLOATS_FROM_A2, grad, x, out)
    checks.require_supported(call, PLACES, indices)
    checks.require_plain_format(indices)
    for each in (grad, x):
        checks.require_rank(each, 4, 5)
    windows = pooling_windows(3, *options[:4])
    if not call.chip.is_950:
        require_countable(call, x, 3)
    checks.require_shape(indices, grad.shape)
    if grad.is_empty or x.is_empty:
        return
    found, image, trail = (Trail(call, each) for each in (indices, x, grad))
    trail.labelled(CHANNELS_FIRST[x.rank]).through(ROUTED_BACK, x.shape, image, found).labelled(out.spec.format)
    _has_channels_first(call, trail, layout_of(x, 3)).doubted(_misfit(grad, _counted(x, windows, options[4])))
    route_back(call, trail, Layout(3), indices, out)


def _mask_shape(pooled: Shape, windows: list[Window]) -> Shape:
    blocks = -(-pooled[-2] * pooled[-1] // 16) + 1
    return (*pooled[:-2], windows[0].size * windows[1].size, 32 * blocks)


def _masked_results(x: Operand, *options: Any) -> Results:
    _, windows, shape = _geometry(x, 2, *options)
    return [(x.dtype, shape), (DType.INT8, _mask_shape(shape, windows))]


def _require_words(mask: Operand) -> None:
    if mask.spec.offset % 4 or not mask.spec.is_contiguous:
        raise unsupported("a mask that is not contiguous, or starts within a 32-bit word,")


def _require_kernel_length(kernel: Shape, failure: Status) -> None:
    if len(kernel) not in (1, 2):
        raise AclnnError(failure, f"kernelSize is {list(kernel)}, but must have 1 or 2 values")


def _require_chip(values: ByChip, chip: Chip) -> None:
    if not values[chip]:
        raise invalid(f"{chip.name} does not have this operator")


def _before_nulls(chip: Chip, x: Spec | None, kernel: Shape | None, *rest: object) -> None:
    if x and kernel is not None and rest[-2]:
        _require_kernel_length(kernel, Status.ACLNN_ERR_PARAM_INVALID)
        _require_chip(_BEFORE_950, chip)


def _before_nulls_back(chip: Chip, grad: object, x: object, mask: object, kernel: Shape | None, *_: object) -> None:
    _require_chip(_BEFORE_950, chip)
    _require_kernel_length((1,) if kernel is None else kernel, Status.ACLNN_ERR_PARAM_NULLPTR)


def _as_words(mask: Operand, shape: Shape) -> Operand:
    return Operand(mask.name, dense_spec(DType.INT32, shape), mask.slot)


def _in_blocks(call: Composer, *trails: Trail) -> None:
    """The 910A compares in FLOAT16, and no chip in BF16."""
    for each in trails:
        as_batch(each).cast(DType.FLOAT16 if call.chip.family is Family.ASCEND910 else each.dtype)
        each.widened(dtypes("BF16"))
    for each in trails:
        each.blocked()


def _out_of_blocks(trail: Trail, out: Operand) -> Trail:
    trail.unblocked(Format.NCHW).cast(out.dtype)
    return trail.shaped(out.shape, out.spec.format) if out.rank == 3 else trail


@operator(
    f"MaxPool2dWithMask({_FORWARD}, out dense Tensor indices)",
    "nn/max_pool2d_with_indices",
    {"self out": _MASKED, "indices": _MASK},
    step=None,
    results=_masked_results,
    before_nulls=_before_nulls,
)
def max_pool_with_mask(call: Composer, x: Operand, *rest: Any) -> None:
    """The largest element of each window over two axes, and a mask that only MaxPool2dWithMaskBackward reads.

    The mask starts with the places of MaxPool2dWithIndices in INT32, as on the A2. The earlier chips, and all for a
    kernel of one element, keep bits there in a layout that is not reproduced. The 910A compares in FLOAT16. Not
    implemented: a mask that starts within a 32-bit word.
    """
    *options, out, mask = rest
    checks.require_one_dtype(call, _MASKED, x, out)
    require_one_plain_format(x, out)
    checks.require_supported(call, _MASK, mask)
    layout, windows = _checked_planes(call, x, out, *options)
    pooled = (*out.shape[:-3], out.shape[-1], *out.shape[-3:-1]) if layout.has_channels_last else out.shape
    checks.require_shape(mask, _mask_shape(pooled, windows))
    if x.is_empty:
        return
    trail, is_single, words = Trail(call, x), mask.shape[-2] == 1, _as_words(mask, (mask.size // 4,))
    _has_channels_first(call, trail, layout)
    if is_single or call.chip.is_before_a2:
        _in_blocks(call, trail)
        _out_of_blocks(trail.through(on_ai_core("MaxPoolWithArgmaxV1"), (1, *out.shape)[-4:]), out)
    else:
        by_volumes(call, trail, _counted(x, windows, options[4])).labelled(out.spec.format)
    trail.require_copyable(out)
    _require_words(mask)
    values, places = window_maxima(trail.operand, windows, out.shape[-2:])
    trail.write(out, values)
    places = places.to(DType.INT32).reshape((out.size,))
    bits = full(words.shape, -1, DType.INT32) if is_single else padded(places, 0, 0, words.size - out.size)
    call.write(words, bits, made=moves.as_given(words))


@operator(
    f"MaxPool2dWithMaskBackward({_BACKWARD})",
    "nn/max_pool2d_with_indices_backward",
    {"gradOutput self gradInput": _MASKED_BACKWARD, "indices": _MASK},
    step=None,
    before_nulls=_before_nulls_back,
    results=like_second,
)
def max_pool_with_mask_backward(call: Composer, grad: Operand, x: Operand, mask: Operand, *rest: Any) -> None:
    """The gradient of MaxPool2dWithMask.

    The 910A computes in FLOAT16. Not implemented: a mask that is not contiguous or starts within a 32-bit
    word.
    """
    *options, out = rest
    _require_alike(call, _MASKED_BACKWARD, grad, x, out)
    checks.require_supported(call, _MASK, mask)
    checks.require_plain_format(mask)
    checks.require_rank(mask, 3, 4)
    layout, windows = _checked_planes(call, x, grad, *options)
    if x.is_empty:
        return
    image, trail, is_single = Trail(call, x), Trail(call, grad), windows[0].size == windows[1].size == 1
    _has_channels_first(call, trail, layout).doubted(_misfit(mask, _mask_shape(grad.shape, windows)))
    if is_single or not call.chip.is_a2_or_a3:
        _in_blocks(call, trail, image)
        _out_of_blocks(trail.through(on_ai_core("MaxPoolGradWithArgmaxV1"), image.shape, image), out)
    else:
        trail.through(ROUTED_BACK, x.shape, image).labelled(out.spec.format)
    trail.require_copyable(out)
    _require_words(mask)
    if is_single:  # the mask has no room for places, and there was no choice
        places = window_maxima(full(x.shape[-2:], 0, DType.FLOAT), windows, grad.shape[-2:])[1].broadcast_to(grad.shape)
    else:
        indices = _as_words(mask, grad.shape)
        check_places(call, indices, out, x.shape[-2:])
        places = Array(indices.node)
    trail.write(out, placed(trail.numbers, places, x.shape[-2:], Op.ADD))
