"""The kernels by which each chip resizes along lines and cubics, and takes the gradients of that."""

import math

from aclnn.core.chips import Family
from aclnn.core.dtypes import DType, dtypes
from aclnn.core.spec import Format, Shape
from aclnn.level0 import moves
from aclnn.level0.steps import kernel_refused, step_failed
from aclnn.ops.image.nearest_routes import as_line, as_plane, in_volumes
from aclnn.ops.image.resizers import Resizing, Route
from aclnn.ops.image.resizing import Stretch
from aclnn.ops.image.resizing_rules import require_growth
from aclnn.ops.image.spatial import ALL_FLOATS, FLOATS, FLOATS_FROM_A2
from aclnn.ops.image.trails import Kernel, Trail, on_ai_core, on_ai_cpu
from aclnn.ops.terms import HALVES, LARGEST_INT32

_BF16 = dtypes("BF16")
_GENERAL, _GENERAL_BACK = on_ai_core("ResizeD"), on_ai_core("ResizeGradD")
_BILINEAR, _BILINEAR_BACK = on_ai_core("ResizeBilinearV2"), on_ai_core("ResizeBilinearV2Grad", FLOATS)
_BILINEAR_BACK_ON_A2, _BICUBIC = on_ai_core("UpsampleBilinear2dGrad"), on_ai_core("UpsampleBicubic2d")
_PLACES_FIRST = 2, 3, 0, 1
_TINY = 1e-9


def _like_out(resize: Resizing, x: Trail, kernel: Kernel, *others: Trail) -> Trail:
    """A kernel whose result has the output's shape and format."""
    x.through(kernel, resize.out.shape, *others).format = resize.out.spec.format
    return x


def _size_tensor(resize: Resizing) -> Trail:
    return Trail.of_constant(resize.call, DType.INT64, (len(resize.size),)).cast(DType.INT32)


def _as_if_channels_first(resize: Resizing, x: Trail) -> Trail:
    fault = f"{resize.x.name} is {x.format.name}, but this kernel of {resize.chip.name} has the channels first"
    return x.doubted(fault, resize.layout.has_channels_last)


def linear_1d(resize: Resizing) -> Trail:
    call, dtype, (axis,) = resize.call, resize.x.dtype, resize.axes
    if resize.chip.is_950:
        return _like_out(resize, Trail(call, resize.x), on_ai_core("ResizeLinear"))
    if resize.keeps_shape:
        return Trail(call, resize.x, moves.as_given(resize.x) if resize.out.spec.is_contiguous else None)
    x = Trail(call, resize.x)
    if not (resize.chip.is_a2_or_a3 and 1 / 800 <= axis.step <= 50):
        return _like_out(resize, x.widened(_BF16), _GENERAL).cast(dtype)
    is_large = 4 * (resize.x.size + resize.out.size) + 20 * 192 * 2**10 > 500 * 2**20
    x = x.widened() if is_large else x
    return x.through(on_ai_core("UpsampleLinear1d"), resize.result, _size_tensor(resize)).cast(dtype)


def _in_blocks_back(resize: Resizing, grad: Trail, shape: Shape) -> Trail:
    """The kernel also takes a tensor for its shape alone, which a card turns into blocks like any other."""
    unused = Trail.of_constant(resize.call, DType.FLOAT, shape, grad.format).blocked()
    return grad.through(_BILINEAR_BACK, shape, unused)


def _agrees(axes: list[Stretch]) -> bool:
    return not any(abs(axis.scale) > _TINY for axis in axes) or all(axis.agrees() for axis in axes)


def linear_1d_backward(resize: Resizing) -> Trail:
    grad, out, chip = Trail(resize.call, resize.x), resize.out, resize.chip
    if chip.is_950:
        return grad if resize.keeps_shape else _like_out(resize, grad, on_ai_core("ResizeLinearGrad"))
    as_plane(grad)
    target = as_plane(Trail(resize.call, out))
    if resize.size[0] >= 10**6 or not (resize.keeps_shape or (chip.is_a2_or_a3 and _agrees(resize.axes))):
        plane = (*grad.shape[:3], resize.before()[2])
        _in_blocks_back(resize, grad.cast(DType.FLOAT).blocked(), plane).unblocked(Format.NCHW)
    elif chip.is_a2_or_a3:
        require_growth(resize.axes, 500)
        grad.cast(DType.FLOAT).through(_BILINEAR_BACK_ON_A2, target.shape)
    return as_line(grad.cast(out.dtype), out.spec.format).require_shape(out)


def _suits_bilinear_on_a2(resize: Resizing) -> bool:
    """Doubling, which is the commonest, goes to the older kernel."""
    axes, dtype = resize.stretches(resize.x.shape[2:], resize.out.shape[2:]), resize.x.dtype
    if dtype is not DType.BF16 and all(abs(scale - 2) < _TINY for scale in resize.scales):
        return False
    return all(axis.agrees() and (axis.old == axis.new or axis.step <= 50) for axis in axes)


def _bilinear_on_a2(resize: Resizing, x: Trail, out: Trail) -> Trail:
    size, (height, width) = _size_tensor(resize), x.shape[2:]
    if out.shape[2:] == (height, width):
        return x
    is_column = width == 1 and height != 1
    for each in (x, out) if is_column else ():
        each.transposed(0, 1, 3, 2)
    _as_if_channels_first(resize, x).widened().into(on_ai_core("UpsampleBilinear2d"), out.widened(), size)
    x.cast(resize.x.dtype)
    return x.transposed(0, 1, 3, 2) if is_column else x


def bilinear_2d(resize: Resizing) -> Trail:
    x, out, dtype = Trail(resize.call, resize.x), Trail(resize.call, resize.out), resize.x.dtype
    if dtype is DType.DOUBLE:
        return x.through(on_ai_cpu("ResizeBilinearV2"), out.shape, dtype=DType.FLOAT).cast(dtype)
    if resize.chip.is_a2_or_a3 and _suits_bilinear_on_a2(resize):
        return _bilinear_on_a2(resize, x, out)
    size = _size_tensor(resize)
    if resize.chip.is_950:
        return x.into(_BILINEAR, out, size)
    for each in (x, out):
        each.widened(_BF16)
    return x.blocked().into(_BILINEAR, out.blocked(), size).unblocked(resize.out.spec.format).cast(dtype)


def _bilinear_back(resize: Resizing, grad: Trail) -> Trail:
    out, before = resize.out, resize.before()
    if resize.chip.is_950:
        if grad.format is not out.spec.format:
            raise kernel_refused(f"out has format {out.spec.format.name}, but must match gradOut's, {grad.format.name}")
        return grad.through(_BILINEAR_BACK, before, dtype=out.dtype).require_shape(out)
    _in_blocks_back(resize, grad.blocked().cast(DType.FLOAT), before)
    return grad.cast(out.dtype).unblocked(out.spec.format).require_shape(out)


def bilinear_2d_backward(resize: Resizing) -> Trail:
    grad = Trail(resize.call, resize.x)
    return grad.require_shape(resize.out) if resize.keeps_shape else _bilinear_back(resize, grad)


def bilinear_2d_backward_v2(resize: Resizing) -> Trail | None:
    grad, out, chip = Trail(resize.call, resize.x), Trail(resize.call, resize.out), resize.chip
    before = resize.before()
    is_mild = all(axis.growth <= 100 for axis in resize.stretches(before[2:], grad.shape[2:]) if axis.old > 0)
    if chip.is_950 or not (resize.keeps_shape or (chip.is_a2_or_a3 and is_mild and _agrees(resize.axes))):
        return _bilinear_back(resize, grad)
    if not chip.is_a2_or_a3:
        resize.call.depart(f"no size changes, so {chip.name} leaves out unwritten instead of copying gradOut")
        if grad.dtype not in ALL_FLOATS:
            return None
        as_given = Trail(resize.call, resize.x, moves.as_given(resize.x))
        return as_given.doubted("out's shape is not inputSize", out.shape != before).shaped(out.shape, Format.ND)
    if grad.format is Format.NCHW:
        return _like_out(resize, grad.cast(DType.FLOAT), _BILINEAR_BACK_ON_A2).cast(out.dtype)
    grad.channels_first().cast(DType.FLOAT).through(_BILINEAR_BACK_ON_A2, grad.shape[:2] + before[1:3])
    return grad.channels_last().require_shape(resize.out).cast(out.dtype)


def _by_inverse_scales(resize: Resizing, old: Shape) -> list[Stretch]:
    """An infinite scale has the inverse 0, which stands for none."""
    axes = resize.stretches(old, resize.size, all_or_none=True)
    return [axis._replace(scale=0.0) if axis.scale == math.inf else axis for axis in axes]


def trilinear_3d(resize: Resizing) -> Trail:
    chip, shape, dtype = resize.chip, resize.x.shape, resize.x.dtype
    axes = _by_inverse_scales(resize, shape[2:])
    is_mild = all(axis.old == axis.new or axis.step <= 50 for axis in axes)
    on_cpu, on_core = on_ai_cpu("UpsampleTrilinear3d"), on_ai_core("ResizeUpsampleTrilinear")
    if not is_mild or dtype not in ALL_FLOATS or chip.family is Family.ASCEND910:
        return in_volumes(resize, on_cpu, _BF16)
    if chip.is_950:
        return in_volumes(resize, on_core)
    if chip.is_a2_or_a3:
        trail, volume = in_volumes(resize, on_core, HALVES), resize.layout.sizes(shape)
        if max(resize.x.size // volume[2], resize.size[1] * resize.size[2]) > LARGEST_INT32:
            sizes = f"self has shape {list(shape)} and outputSize is {list(resize.size)}"
            raise kernel_refused(f"{sizes}, but {chip.name} counts old rows, and a new image's elements, in INT32")
        return trail
    is_last = resize.layout.has_channels_last
    there, back = ((1, 2, 3, 0, 4), (3, 0, 1, 2, 4)) if is_last else ((2, 3, 4, 0, 1), (3, 4, 0, 1, 2))
    x = Trail(resize.call, resize.x).transposed(*there)
    if chip.family is Family.ASCEND310P:
        return x.widened().through(on_core, resize.size + x.shape[3:]).cast(dtype).transposed(*back)
    x.doubted(f"{chip.name} moves the axes for a kernel that only the 310P has")
    return x.through(on_cpu, x.shape[:2] + resize.size).transposed(*back)


def trilinear_3d_backward(resize: Resizing) -> Trail:
    axes = _by_inverse_scales(resize, resize.layout.sizes(resize.before()))
    if resize.chip.is_a2_or_a3 and resize.x.dtype in ALL_FLOATS and all(axis.growth <= 50 for axis in axes):
        return in_volumes(resize, on_ai_core("UpsampleTrilinear3dBackward"), HALVES)
    return in_volumes(resize, on_ai_cpu("UpsampleTrilinear3dGrad"), _BF16)


def bicubic_2d(resize: Resizing) -> Trail:
    x, out, chip, dtype = Trail(resize.call, resize.x), resize.out, resize.chip, resize.x.dtype
    if chip.is_950:
        Trail(resize.call, out)
        return x.through(on_ai_core("ResizeBicubicV2"), out.shape)
    _as_if_channels_first(resize, x)
    steps = [axis.step for axis in resize.stretches(x.shape[2:], resize.size)]
    if chip.is_a2_or_a3 and max(steps) <= 40 and min(steps) <= 30:
        return x.widened().through(_BICUBIC, out.shape).cast(dtype)
    if not out.spec.is_contiguous:
        raise step_failed(f"out has strides {list(out.spec.strides)}, but on {chip.name} must be contiguous here")
    target = Trail(resize.call, out).reshaped(x.shape[:2] + resize.size)
    for each in (x, target):
        each.transposed(*_PLACES_FIRST).widened(_BF16)
    if chip.family in (Family.ASCEND310B, Family.ASCEND310P):
        x.through(_BICUBIC, target.shape)
    else:
        x.into(_GENERAL, target)
    return x.cast(dtype).transposed(*_PLACES_FIRST)


def _suits_bicubic_back_on_a2(resize: Resizing) -> bool:
    down, across = (axis.step for axis in resize.stretches(resize.before()[2:], resize.size))
    rows, width = math.prod(resize.before()[:3]), resize.before()[3]
    if all(1 / 50 <= step < 50 for step in (down, across)):
        return True
    if width > 130_000 or down >= 50 or (across >= 50 and 2 * rows > width):
        return False
    return not (max(down, across) < 1 / 50 and rows > 10_000 * width)


def bicubic_2d_backward(resize: Resizing) -> Trail:
    grad, chip, dtype = Trail(resize.call, resize.x), resize.chip, resize.x.dtype
    is_direct = chip.is_a2_or_a3 and _suits_bicubic_back_on_a2(resize)
    if is_direct and resize.before()[2:] == resize.size:
        return grad
    if chip.is_950:
        Trail(resize.call, resize.out)
        return _like_out(resize, grad, on_ai_core("ResizeBicubicV2Grad"))
    if is_direct:
        for each in (grad, Trail(resize.call, resize.out)):
            each.widened()
        return _like_out(resize, grad, on_ai_core("UpsampleBicubic2dGrad")).cast(dtype)
    narrow = HALVES if chip.family is Family.ASCEND910 else _BF16
    grad.widened(narrow).transposed(*_PLACES_FIRST)
    target = Trail(resize.call, resize.out).widened(narrow).transposed(*_PLACES_FIRST)
    grad.through(_GENERAL_BACK, target.shape).format = target.format
    return grad.cast(dtype).transposed(*_PLACES_FIRST)


def smoothing(name: str, *, widens: bool = True, copies: bool = False) -> Route:
    """Before the 950, it may only copy where no size changes. One that does not widen halves reads its output too."""
    kernel = on_ai_core(name, FLOATS_FROM_A2)

    def route(resize: Resizing) -> Trail:
        x, out = Trail(resize.call, resize.x), resize.out
        if not widens:
            Trail(resize.call, out)
        if resize.chip.is_950:
            if x.format is not out.spec.format:
                raise kernel_refused(f"out has format {out.spec.format.name}, but must match x's, {x.format.name}")
            return _like_out(resize, x, kernel)
        if copies and resize.before()[2:] == resize.size:
            return x
        return _like_out(resize, x.widened() if widens else x, kernel).cast(out.dtype)

    return route
