"""aclnnUpsampleNearest2d."""

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota
from aclnn.ir.structure import take
from aclnn.ops import Composer, Operand, Step, checks, invalid, operator
from aclnn.ops.image.windows import require_planes, require_values
from aclnn.ops.terms import ByChip, DType, Format, Shape

_VALUES = ByChip("FLOAT FLOAT16 DOUBLE UINT8", from_a2="BF16")


def _height_axis(x: Operand) -> int:
    return 1 if x.spec.format is Format.NHWC else 2


def _shape(x: Operand, size: Shape) -> Shape:
    require_values("outputSize", size, [2], 1)
    checks.require_rank(x, 4)
    require_planes(x)
    height = _height_axis(x)
    return (*x.shape[:height], *size, *x.shape[height + 2 :])


@operator(
    "UpsampleNearest2d(image Tensor self, IntArray outputSize, out image Tensor out)",
    "cv/upsample_nearest_2d",
    _VALUES,
    step=Step("ResizeNearestNeighborV2"),
    results=lambda x, size: [(x.dtype, _shape(x, size))],
)
def upsample_nearest_2d(call: Composer, x: Operand, size: Shape, out: Operand) -> None:
    """Resizes images: place `i` of a new axis takes place `floor(i * old size / new size)` of the old one.

    The format is NCHW or NHWC; arrays count as NCHW.
    """
    checks.require_one_dtype(call, _VALUES, x, out)
    shape = _shape(x, size)
    checks.require_format(x, Format.NCHW, Format.NHWC)
    checks.require_format(out, x.spec.format)
    checks.require_shape(out, shape)
    if not call.chip.is_950 and (longest := max(x.shape + shape)) >= 2**31:
        raise invalid(f"an axis of self or out has size {longest}, but {call.chip.name} takes at most {2**31 - 1}")
    if x.is_empty:
        return
    height = _height_axis(x)
    # The width first, so that the height then copies whole rows.
    widened = _resized(call.view(x), height + 1, size[1])
    call.write(out, _resized(widened, height, size[0]))


def _resized(x: Array, axis: int, size: int) -> Array:
    """An axis that is repeated evenly becomes two."""
    old = x.shape[axis]
    if size % old == 0:
        return x.unsqueezed(axis + 1).broadcast_to((*x.shape[: axis + 1], size // old, *x.shape[axis + 1 :]))
    scale = full((), old, DType.FLOAT) / size
    return take(x, axis, (iota((size,), 0).to(DType.FLOAT) * scale).to(DType.INT64).stored())
