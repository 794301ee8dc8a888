"""The kernels by which each chip reads images at the points of a grid, and takes the gradients of that."""

import math
from collections.abc import Sequence

from aclnn.core.chips import Chip, Family
from aclnn.core.dtypes import DType, dtypes, log_name
from aclnn.core.spec import Format
from aclnn.core.status import invalid
from aclnn.ops.image.sampling import Interpolation, Padding
from aclnn.ops.image.spatial import ALL_FLOATS, FLOATS_FROM_A2
from aclnn.ops.image.trails import Kernel, Trail, on_ai_core, on_ai_cpu
from aclnn.ops.terms import HALVES

_SAMPLE = on_ai_core("GridSample")
_MOST_CHANNELS = 2048


def planes(chip: Chip, x: Trail, grid: Trail, interpolation: int, padding: int) -> Trail:
    """The 310B and 310P have kernels for a few shapes, in the default modes."""
    dtype, shape, is_default = x.dtype, x.shape[:2] + grid.shape[1:3], not (interpolation or padding)
    fits_buffer, on_core = False, not chip.is_before_a2
    if chip.family is Family.ASCEND310P and is_default:
        fits_buffer = math.prod(x.shape[1:]) < 20480 and x.format is not Format.NHWC
        on_core = fits_buffer or (dtype is DType.FLOAT and x.shape[1] == 32)
    elif chip.family is Family.ASCEND310B and is_default:
        on_core = dtype is DType.FLOAT16 and x.shape[1] == 32
    if not (on_core and dtype in ALL_FLOATS):
        if interpolation == Interpolation.BICUBIC:
            raise invalid(f"interpolationMode is 2 (bicubic), which {chip.name} does not have for {log_name(dtype)}")
        return x.through(on_ai_cpu("GridSampler2D"), shape, grid).labelled(Format.ND)
    for each in (x, grid) if fits_buffer else ():
        each.widened()
    if interpolation or not chip.is_950:
        x.channels_last()
    return x.through(_SAMPLE, shape, grid).labelled(Format.ND).cast(dtype)


def volumes(chip: Chip, x: Trail, grid: Trail, interpolation: int, padding: int) -> Trail:
    is_last, points = x.format is Format.NDHWC, grid.shape[1:4]
    batch, channels, *sizes = (x.shape[0], x.shape[4], *x.shape[1:4]) if is_last else x.shape
    misread = f"input is NDHWC, which {chip.name} handles as if it were NCDHW in these modes"
    if chip.is_before_a2 or x.dtype is DType.DOUBLE:
        if x.dtype is DType.BF16:
            raise invalid(f"input is {log_name(x.dtype)}, for which {chip.name} has no kernel")
        shape = (batch, *points, channels) if is_last else (batch, channels, *points)
        x.through(on_ai_cpu("GridSampler3D"), shape, grid).doubted(misread, is_last)
    elif chip.is_950 and not interpolation:
        x.through(_SAMPLE, x.shape[:2] + points, grid).doubted(misread, is_last)
    else:
        is_tuned = batch in (22, 88) and channels == 4 and tuple(sizes) == points == (16, 64, 64)
        if is_last == (is_tuned and not interpolation and x.dtype is not DType.BF16):
            x.channels_first() if is_last else x.channels_last()
        x.through(_SAMPLE, (batch, channels, *points), grid)
    return (x.channels_last() if is_last else x).labelled(Format.ND)


def _both(kernel: Kernel, grad: Trail, x: Trail, grid: Trail) -> tuple[Trail, Trail]:
    """Each gradient has the shape and format of what it is for."""
    of_grid = x.through(kernel, x.shape, grad, grid).beside(x.dtype, grid.shape)
    of_grid.format = grid.format
    return x, of_grid


def planes_back(
    chip: Chip, grad: Trail, x: Trail, grid: Trail, padding: int, wanted: Sequence[bool], format: Format
) -> tuple[Trail, Trail]:
    dtype, channels = x.dtype, x.shape[3 if x.format is Format.NHWC else 1]
    on_core = on_ai_core("GridSampler2DGrad", FLOATS_FROM_A2)
    if chip.is_950:
        is_moved = dtype is DType.FLOAT and padding != Padding.ZEROS and channels >= (32, 128)[padding - 1]
    else:
        is_moved = dtype is not DType.DOUBLE and chip.family is not Family.ASCEND910
    if is_moved and channels <= _MOST_CHANNELS:
        x.channels_last()
        _, of_grid = _both(on_core, grad.channels_last(), x, grid)
        if wanted[0]:
            x.channels_first().format = format
        return x, of_grid
    if chip.is_950 and dtype is not DType.DOUBLE:
        return _both(on_core, grad, x, grid)
    for each in (grad, x, grid):
        each.widened(HALVES if chip.family is Family.ASCEND910 else dtypes("BF16"))
    gradients = _both(on_ai_cpu("GridSampler2DGrad"), grad, x, grid)
    for each, is_wanted in zip(gradients, wanted, strict=True):
        if is_wanted or dtype is DType.BF16:
            each.cast(dtype)
    return gradients


def volumes_back(
    chip: Chip, grad: Trail, x: Trail, grid: Trail, padding: int, wanted: Sequence[bool], format: Format
) -> tuple[Trail, Trail]:
    dtype, channels = x.dtype, x.shape[4 if x.format is Format.NDHWC else 1]
    is_moved = x.format in (Format.NCDHW, Format.ND) and channels <= _MOST_CHANNELS and dtype in ALL_FLOATS
    is_moved = is_moved and (channels >= 128 if chip.is_950 else chip.family is not Family.ASCEND910)
    for each in (grad, x) if is_moved else ():
        each.channels_last()
    for each in (grad, x, grid) if is_moved or not chip.is_950 or channels >= _MOST_CHANNELS else ():
        each.widened()
    counted = x.shape[1 if x.format is Format.NCDHW and not is_moved else 4]
    on_core = (chip.is_a2_or_a3 or chip.is_950) and counted <= _MOST_CHANNELS and dtype in ALL_FLOATS
    _, of_grid = _both((on_ai_core if on_core else on_ai_cpu)("GridSampler3DGrad"), grad, x, grid)
    x.cast(dtype)
    of_grid.cast(dtype)
    if is_moved and wanted[0]:
        x.channels_first().format = Format.NCDHW if format is Format.NCDHW else Format.ND
    return x, of_grid
