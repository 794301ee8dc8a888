"""aclnnIm2col."""

import math

from aclnn.ir.windows import Window, slide
from aclnn.level0.cast import core_of_cast
from aclnn.ops import Composer, Operand, checks, operator, step_failed
from aclnn.ops.image.windows import counts_over, require_planes, require_values
from aclnn.ops.terms import INTEGRAL, WIDE_UNSIGNED, ByChip, DType, Shape

_VALUES = ByChip("FLOAT FLOAT16 BF16", on_950=f"{INTEGRAL} {WIDE_UNSIGNED} DOUBLE COMPLEX32 COMPLEX64")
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
    results=lambda x, *arrays: [(x.dtype, _shape(x, *arrays))],
)
def im2col(
    call: Composer, x: Operand, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape, out: Operand
) -> None:
    """Copies each window of an image into a column, as `torch.nn.functional.unfold` does.

    Before the A2, BF16 passes the checks but has no kernel. Windows of over 2^48 elements in all are not implemented.
    """
    checks.require_supported(call, _VALUES, x)
    checks.require_shape(out, _shape(x, kernel, dilation, padding, stride))
    if x.is_empty:
        return
    if x.dtype is DType.BF16 and call.chip.is_before_a2:
        raise step_failed(f"self is DT_BFLOAT16, for which {call.chip.name} has no kernel")
    core_of_cast(call.chip, x.name, x.dtype, out.dtype, out.shape)  # a card's refusal comes before our limit
    windows, height = _windows(kernel, dilation, padding, stride), x.rank - 2
    patches = slide(call.view(x), height, windows, counts_over(x, windows))
    call.write(out, patches.moved(height, -1).moved(height, -1), x.dtype)
