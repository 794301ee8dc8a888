"""aclnnIm2colBackward."""

import math

from aclnn.ir.composites.transposed_convolution import by_places
from aclnn.ir.windows import Window, require_manageable
from aclnn.ops import Composer, Operand, checks, invalid, kernel_refused, operator, undefined
from aclnn.ops.image.trails import Trail, on_ai_core
from aclnn.ops.image.windows import quotient, require_values
from aclnn.ops.terms import LARGEST_INT32, SHORT_FLOATS, Format, Shape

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
    step=None,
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
    rooms = (length + 2 * window.before - window.span for window, length in zip(windows, lengths, strict=True))
    counts = tuple(quotient(room + step, step) for room, step in zip(rooms, stride, strict=True))
    checks.require_shape(columns, (*columns.shape[:-1], math.prod(counts)))
    checks.require_shape(out, shape)
    if columns.is_empty:
        return
    trail, batch, kernel_of_card = Trail(call, columns), (1, *shape)[-4:], on_ai_core("Col2im")
    trail.shaped((*batch[:2], math.prod(kernel), columns.shape[-1]), Format.NCHW)
    if not call.chip.is_950:
        trail.blocked().through(kernel_of_card, batch).unblocked(Format.NCHW)
    elif 0 < out.size <= LARGEST_INT32:
        trail.through(kernel_of_card, batch)
    else:
        raise kernel_refused(f"out has {out.size} elements, but {call.chip.name} takes from 1 to {LARGEST_INT32}")
    trail.shaped(shape, out.spec.format).cast(out.dtype)
    if min(counts) < 0 or out.is_empty:
        raise undefined(f"inputSize is {list(lengths)}, which holds no window")
    require_manageable(max(columns.size, out.size))
    terms = trail.numbers.reshape((1, *batch[:2], *kernel, *counts))
    trail.write(out, by_places(windows, counts, lengths)(terms))
