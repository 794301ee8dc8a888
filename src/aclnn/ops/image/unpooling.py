"""Puts maxima back where they were found, among zeros."""

import math

from aclnn.core.chips import ByChip
from aclnn.core.spec import Format, Shape
from aclnn.core.status import invalid
from aclnn.ir.array import Array
from aclnn.level0 import kernels
from aclnn.level0.composer import Composer
from aclnn.level0.elements import SCATTER_IN_PLACE, scatter_step
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import operator
from aclnn.ops.image.maxima import check_places, placed
from aclnn.ops.image.spatial import require_filled
from aclnn.ops.image.trails import Kernel, Trail
from aclnn.ops.image.windows import require_values
from aclnn.ops.terms import INDICES

_VALUES = ByChip("FLOAT FLOAT16 DOUBLE INT8 UINT8 INT16 INT32 INT64")


def _shape(x: Operand, axes: int, sizes: Shape) -> Shape:
    checks.require_rank(x, axes + 1, axes + 2)
    require_values("outputSize", sizes, [axes], 1)
    return x.shape[:-axes] + sizes


def _unpool(call: Composer, axes: int, x: Operand, indices: Operand, sizes: Shape, out: Operand) -> None:
    checks.require_one_dtype(call, _VALUES, x, out)
    checks.require_supported(call, INDICES, indices)
    shape = _shape(x, axes, sizes)
    if axes == 3:
        checks.require_shape(out, shape)
    checks.require_shape(indices, x.shape)
    require_filled(x, x.rank - 1)
    if math.prod(sizes) < math.prod(x.shape[-axes:]):
        raise invalid(f"outputSize is {list(sizes)}, which holds fewer elements than {list(x.shape[-axes:])} of self")
    if x.is_empty:
        return
    leading = (1, *x.shape[:-axes])[-2:] if axes == 2 else (*x.shape[:-axes], 1)[:2]
    rows, long_rows = (*leading, math.prod(x.shape[-axes:])), (*leading, math.prod(sizes))
    trail, places = Trail(call, x), Trail(call, indices)
    zeros = Trail(call, out).reshaped(long_rows).through(Kernel(kernels.ZEROS_LIKE), long_rows)
    step = scatter_step(call.chip, x.dtype, (long_rows, rows, rows), 2, "none")
    if step is SCATTER_IN_PLACE:
        trail.into(Kernel(step), zeros, places)
    else:
        trail.through(Kernel(step), long_rows, zeros, places)
    check_places(call, indices, out, sizes)
    trail.shaped(out.shape, Format.ND).write(out, placed(trail.operand, Array(indices.node), sizes))


@operator(
    "MaxUnpool2d(Tensor self, Tensor indices, IntArray outputSize, out Tensor out)",
    "nn/max_unpool2d",
    {"self out": _VALUES, "indices": INDICES},
    step=None,
    results=lambda x, _, sizes: [(x.dtype, _shape(x, 2, sizes))],
)
def max_unpool_2d(call: Composer, x: Operand, indices: Operand, sizes: Shape, out: Operand) -> None:
    """Images of zeros, with each element of `self` at the place that `indices` gives: `row * width + column`."""
    _unpool(call, 2, x, indices, sizes, out)


@operator(
    """MaxUnpool3d(Tensor self, Tensor indices, IntArray outputSize, IntArray stride = [1, 1, 1],
    IntArray padding = [0, 0, 0], out Tensor outRef)""",
    "nn/max_unpool3d",
    {"self outRef": _VALUES, "indices": INDICES},
    step=None,
    results=lambda x, _, sizes, *others: [(x.dtype, _shape(x, 3, sizes))],
)
def max_unpool_3d(
    call: Composer, x: Operand, indices: Operand, sizes: Shape, stride: Shape, padding: Shape, out: Operand
) -> None:
    """Volumes of zeros, with each element of `self` at the place in row-major order that `indices` gives.

    `stride` and `padding` are only checked. `outRef` must be contiguous.
    """
    if not out.spec.is_contiguous:
        raise invalid(f"outRef has strides {list(out.spec.strides)}, but must be contiguous")
    require_values("stride", stride, [3], 1)
    require_values("padding", padding, [3], -(2**63))
    _unpool(call, 3, x, indices, sizes, out)
