"""aclnnIm2colBackward."""

import math

from aclnn.ir.composites.transposed_convolution import by_places
from aclnn.ir.windows import Window, require_manageable
from aclnn.ops import Composer, Operand, Step, checks, invalid, operator
from aclnn.ops.image.windows import require_values
from aclnn.ops.terms import SHORT_FLOATS, Shape

_LEAST = {"inputSize": 0, "kernelSize": 1, "dilation": 1, "padding": 0, "stride": 1}


def _shape(columns: Operand, lengths: Shape, kernel: Shape, *others: Shape) -> Shape:
    checks.require_rank(columns, 2, 3)
    for (name, least), values in zip(_LEAST.items(), (lengths, kernel, *others), strict=True):
        require_values(name, values, [2], least)
    channels, rest = divmod(columns.shape[-2], math.prod(kernel))
    if rest:
        raise invalid(f"gradOutput has {columns.shape[-2]} rows, but needs a multiple of the kernel's {list(kernel)}")
    return (*columns.shape[:-2], channels, *lengths)


@operator(
    """Im2colBackward(Tensor gradOutput, IntArray inputSize, IntArray kernelSize, IntArray dilation = [1, 1],
    IntArray padding = [0, 0], IntArray stride = [1, 1], out Tensor out)""",
    "cv/im2col_backward",
    SHORT_FLOATS,
    results=lambda columns, *arrays: [(columns.dtype, _shape(columns, *arrays))],
    step=Step("Col2im"),
)
def im2col_backward(
    call: Composer,
    columns: Operand,
    lengths: Shape,
    kernel: Shape,
    dilation: Shape,
    padding: Shape,
    stride: Shape,
    out: Operand,
) -> None:
    """Adds each column to its window of an image, as `torch.nn.functional.fold` does. Sums are taken in FLOAT."""
    checks.require_supported(call, SHORT_FLOATS, columns, out)
    shape = _shape(columns, lengths, kernel, dilation, padding, stride)
    windows = list(map(Window, kernel, stride, padding, padding, dilation))
    counts = tuple(max(count, 0) for count in map(Window.count, windows, lengths))
    checks.require_shape(columns, (*columns.shape[:-1], math.prod(counts)))
    checks.require_shape(out, shape)
    if columns.is_empty or out.is_empty:
        return
    require_manageable(max(columns.size, out.size))
    terms = call.read(columns).reshape((1, *(1, *shape)[-4:-2], *kernel, *counts))
    call.write(out, by_places(windows, counts, lengths)(terms), columns.dtype)
