"""The kernels by which each chip resizes to the nearest element, and takes the gradient of that."""

from aclnn.core.chips import ByChip, Family
from aclnn.core.dtypes import DType, dtypes
from aclnn.core.spec import Format, Shape
from aclnn.level0.steps import Step, kernel_refused, step_failed
from aclnn.ops.image.resizers import Resizing
from aclnn.ops.image.spatial import A2_AND_A3, ALL_FLOATS, FLOATS, FLOATS_FROM_A2
from aclnn.ops.image.trails import Kernel, Trail, on_ai_core, on_ai_cpu
from aclnn.ops.terms import HALVES

_FLOAT16, _BF16 = dtypes("FLOAT16"), dtypes("BF16")
_ALSO_ON_310P = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16")
_PLANES = Kernel(Step("ResizeNearestNeighborV2", FLOATS))
_VOLUMES = Kernel(
    Step("UpsampleNearest3d", ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16", on_950="DOUBLE UINT8"))
)
_EXACT_PLANES = on_ai_core(
    "UpsampleNearest", ByChip("", from_a2="FLOAT FLOAT16 BF16 UINT8", on_310p="FLOAT FLOAT16"), is_checked=False
)
_EXACT_VOLUMES = on_ai_core("UpsampleNearestExact3d", _ALSO_ON_310P, is_checked=False)

_PLANES_BACK, _LINES_BACK = on_ai_core("ResizeNearestNeighborV2Grad", FLOATS), on_ai_cpu("ResizeGrad")
_SCALED_BACK = on_ai_core("UpsampleNearest2dGrad")
_EXACT_PLANES_BACK = on_ai_core("UpsampleNearestExact2dGrad", FLOATS_FROM_A2, is_checked=False)
_EXACT_VOLUMES_BACK = on_ai_core("UpsampleNearestExact3dGrad", FLOATS_FROM_A2, is_checked=False)


def as_plane(trail: Trail) -> Trail:
    """Lines as images of one row."""
    return trail.unsqueezed(2, Format.NCHW)


def as_line(trail: Trail, format: Format | None = None) -> Trail:
    return trail.shaped(trail.shape[:2] + trail.shape[3:], format)


def in_volumes(resize: Resizing, kernel: Kernel, narrow: frozenset[DType] = frozenset()) -> Trail:
    """A kernel that has the channels first. Tensors of the `narrow` dtypes go through it as FLOAT."""
    x, layout = Trail(resize.call, resize.x), resize.layout
    x = x.channels_first() if layout.has_channels_last else x
    x.widened(narrow).through(kernel, x.shape[:2] + layout.sizes(resize.result)).cast(resize.x.dtype)
    return x.channels_last() if layout.has_channels_last else x


def _into(resize: Resizing, x: Trail, out: Trail) -> Trail:
    if x.dtype not in ALL_FLOATS:
        if x.format is Format.NCHW:
            return x.channels_last().into(_PLANES, out.transposed(0, 2, 3, 1)).channels_first()
    elif not resize.chip.is_950:
        format = x.format
        return x.blocked().into(_PLANES, out.blocked()).unblocked(format)
    elif x.format is not out.format:
        raise kernel_refused(f"out has format {out.format.name}, but must match self, which has {x.format.name}")
    return x.doubted(f"out has format {out.format.name}, and self NHWC", x.format is not out.format).into(_PLANES, out)


def _has_scaled_kernel(resize: Resizing) -> bool:
    has_kernel = resize.chip.family in (*A2_AND_A3, Family.ASCEND310P) and resize.x.dtype in ALL_FLOATS
    return has_kernel and all(scale > 0 for scale in resize.scales)


def nearest_1d(resize: Resizing) -> Trail:
    x, out = (as_plane(Trail(resize.call, each)) for each in (resize.x, resize.out))
    if _has_scaled_kernel(resize) or (resize.chip.is_a2_or_a3 and x.dtype in ALL_FLOATS):
        return x.through(_VOLUMES, resize.result).labelled(Format.NCL)
    return as_line(_into(resize, x, out), Format.NCL)


def nearest_2d(resize: Resizing) -> Trail:
    x, out = Trail(resize.call, resize.x), Trail(resize.call, resize.out)
    if not _has_scaled_kernel(resize):
        return _into(resize, x, out)
    if x.format is Format.NCHW:
        return x.through(_VOLUMES, resize.result)
    return x.channels_first().through(_VOLUMES, x.shape[:2] + resize.size).channels_last()


def nearest_3d(resize: Resizing) -> Trail:
    return in_volumes(resize, _VOLUMES)


def exact_1d(resize: Resizing) -> Trail:
    x, out = Trail(resize.call, resize.x), Trail(resize.call, resize.out)
    format, (batch, channels, length) = x.format, x.shape
    if format in (Format.NCL, Format.ND):
        if resize.chip.is_950:
            return as_line(_into(resize, as_plane(x), as_plane(out)), format)
        return x.channels_last().through(_EXACT_PLANES, (batch, *resize.size, channels)).channels_first()
    fault = f"self has format {format.name}, but {resize.chip.name} resizes the last axis only of NCL or ND"
    if resize.chip.is_950:
        raise step_failed(fault)
    return x.through(_EXACT_PLANES, (batch, *resize.size, length)).doubted(fault)


def exact_2d(resize: Resizing) -> Trail:
    x, out = Trail(resize.call, resize.x), Trail(resize.call, resize.out)
    if not resize.chip.is_950:
        if x.format is Format.NHWC:
            return x.through(_EXACT_PLANES, resize.result)
        return x.channels_last().through(_EXACT_PLANES, (x.shape[0], *resize.size, x.shape[3])).channels_first()
    (batch, channels, height, width), (rows, columns) = x.shape, resize.size
    is_tuned = batch * channels == 17 and 740 <= height <= 750 and 740 <= width <= 750 and x.format is not Format.ND
    if is_tuned and 15 * height <= 2 * rows <= 16 * height and 13 * width <= 2 * columns <= 14 * width:
        return x.through(_EXACT_VOLUMES, (batch, channels, rows, columns))
    return _into(resize, x, out)


def exact_3d(resize: Resizing) -> Trail:
    return in_volumes(resize, _EXACT_VOLUMES)


def _in_floats(resize: Resizing, grad: Trail, kernel: Kernel, shape: Shape) -> Trail:
    """Only the 950 sums narrow floats as they are."""
    return (grad if resize.chip.is_950 else grad.widened()).through(kernel, shape).cast(resize.x.dtype)


def nearest_1d_backward(resize: Resizing) -> Trail:
    grad, out, (axis,) = Trail(resize.call, resize.x), resize.out, resize.axes
    dtype, is_scaled = grad.dtype, axis.scale > 0
    plane, agrees = (*grad.shape[:2], 1, axis.old), not is_scaled or axis.agrees()
    if resize.chip.is_a2_or_a3 and dtype in ALL_FLOATS and is_scaled and agrees:
        as_plane(Trail(resize.call, out))
        return as_line(_in_floats(resize, as_plane(grad), _SCALED_BACK, plane), out.spec.format)
    if resize.chip.is_950:
        if dtype is DType.DOUBLE:
            return grad.through(_LINES_BACK, resize.result)
        return as_line(as_plane(grad).through(_PLANES_BACK, plane), out.spec.format)
    if agrees and dtype is not DType.BF16 and (is_scaled or dtype is not DType.FLOAT):
        return grad.widened().through(_LINES_BACK, resize.result).cast(dtype).require_shape(out)
    as_plane(grad).blocked().through(_PLANES_BACK, plane).unblocked(Format.NCHW)
    return as_line(grad, out.spec.format).require_shape(out)


def _suits_plain_planes(resize: Resizing) -> bool:
    height, width = resize.axes
    channels = resize.x.shape[3 if resize.layout.has_channels_last else 1]
    is_large = min(height.old, height.new) >= 8 and min(width.old, width.new) >= 16
    has_few_channels = channels <= 6 * min(height.old * width.old, height.new * width.new)
    return is_large and has_few_channels and height.agrees() and width.agrees()


def nearest_2d_backward(resize: Resizing) -> Trail:
    grad, out, before = Trail(resize.call, resize.x), resize.out, resize.before()
    if resize.chip.is_950:
        if grad.format not in (Format.NCHW, Format.NHWC):
            raise kernel_refused(f"gradOut has format {grad.format.name}, but must have NCHW or NHWC")
        return grad.through(_PLANES_BACK, before)
    if not (resize.chip.is_a2_or_a3 and any(scale > 0 for scale in resize.scales)):
        grad.widened(_FLOAT16).blocked().through(_PLANES_BACK, before).unblocked(out.spec.format)
        return grad.cast(out.dtype).require_shape(out)
    if not _suits_plain_planes(resize):
        fault = f"gradOut is NHWC, but {resize.chip.name} reads this inputSize as NCHW"
        grad.doubted(fault, resize.layout.has_channels_last).blocked()
        return grad.through(_SCALED_BACK, grad.shape[:2] + before[2:]).unblocked(out.spec.format)
    if not resize.layout.has_channels_last:
        return _in_floats(resize, grad, _SCALED_BACK, before)
    return _in_floats(resize, grad.channels_first(), _SCALED_BACK, grad.shape[:2] + before[1:3]).channels_last()


def nearest_3d_backward(resize: Resizing) -> Trail:
    name, chip = "UpsampleNearest3dGrad", resize.chip
    axes = resize.stretches(resize.layout.sizes(resize.before()), resize.size, all_or_none=True)
    if resize.x.dtype in ALL_FLOATS and (chip.is_950 or (chip.is_a2_or_a3 and all(axis.growth <= 50 for axis in axes))):
        return in_volumes(resize, on_ai_core(name), frozenset() if chip.is_950 else HALVES)
    return in_volumes(resize, on_ai_cpu(name), _BF16)


def exact_1d_backward(resize: Resizing) -> Trail:
    grad, out = Trail(resize.call, resize.x), Trail(resize.call, resize.out)
    return _in_floats(resize, grad, _EXACT_PLANES_BACK, grad.shape[:2] + resize.before()[2:]).labelled(out.format)


def exact_2d_backward(resize: Resizing) -> Trail:
    grad, _ = Trail(resize.call, resize.x), Trail(resize.call, resize.out)
    return _in_floats(resize, grad, _EXACT_PLANES_BACK, grad.shape[:2] + resize.before()[2:])


def exact_3d_backward(resize: Resizing) -> Trail:
    return in_volumes(resize, _EXACT_VOLUMES_BACK, frozenset() if resize.chip.is_950 else HALVES)
