"""aclnnIm2col."""

import math

from aclnn.ir.windows import Window, slide
from aclnn.ops import Composer, Operand, checks, invalid, operator
from aclnn.ops.image.trails import Trail, on_ai_core
from aclnn.ops.image.windows import counts_over, require_planes, require_values
from aclnn.ops.terms import INTEGRAL, WIDE_UNSIGNED, ByChip, Shape

_ON_950 = f"{INTEGRAL} {WIDE_UNSIGNED} DOUBLE COMPLEX32 COMPLEX64"
_VALUES = ByChip("FLOAT FLOAT16 BF16", on_950=_ON_950)
_KERNEL = on_ai_core("Im2col", ByChip("FLOAT FLOAT16", from_a2="BF16", on_950=_ON_950))
_ARRAYS = {"kernelSize": 1, "dilation": 1, "padding": 0, "stride": 1}  # with the least value of each


def _windows(*arrays: Shape) -> list[Window]:
    for (name, least), values in zip(_ARRAYS.items(), arrays, strict=True):
        require_values(name, values, [2], least)
    return [Window(size, stride, pad, pad, dilation) for size, dilation, pad, stride in zip(*arrays, strict=True)]


def _shape(x: Operand, *arrays: Shape) -> Shape:
    require_planes(x)
    height, width = windows = _windows(*arrays)
    return (*x.shape[:-3], x.shape[-3] * height.size * width.size, math.prod(counts_over(x, windows)))


@operator(
    """Im2col(Tensor self, IntArray kernelSize, IntArray dilation = [1, 1], IntArray padding = [0, 0],
    IntArray stride = [1, 1], out const Tensor out)""",
    "math/im2col",
    {"self": _VALUES},
    step=None,
    results=lambda x, *arrays: [(x.dtype, _shape(x, *arrays))],
)
def im2col(
    call: Composer, x: Operand, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape, out: Operand
) -> None:
    """Copies each window of an image into a column, as `torch.nn.functional.unfold` does.

    Before the A2, BF16 passes the checks but has no kernel. Windows of over 2^48 elements in all are not implemented.
    """
    checks.require_supported(call, _VALUES, x)
    shape = _shape(x, kernel, dilation, padding, stride)
    windows, height = _windows(kernel, dilation, padding, stride), x.rank - 2
    counts = counts_over(x, windows)
    in_int32 = [(count - 1 + 2**31) % 2**32 - 2**31 + 1 for count in counts]  # as CANN's checks count
    if min(in_int32) < 1:
        raise invalid(f"self holds {list(counts)} windows, but {call.chip.name} counts at most {2**31} along an axis")
    checks.require_shape(out, (*shape[:-1], math.prod(in_int32)))
    if x.is_empty:
        return
    trail = Trail(call, x).through(_KERNEL, shape).labelled(out.spec.format).cast(out.dtype)
    patches = slide(trail.operand, height, windows, counts)
    trail.write(out, patches.moved(height, -1).moved(height, -1))
