"""The two layouts that a card multiplies without a copy: transposed, and FRACTAL_NZ.

FRACTAL_NZ cuts a matrix into strips of 32 bytes' width, and stores one after another. Each is padded to a multiple of
16 rows, and the last to its full width.
"""

from aclnn.core.spec import row_major
from aclnn.ir.array import Array
from aclnn.ops import Composer, Core, Operand, Step, undefined
from aclnn.ops.terms import DType, Format, Shape, Spec, describe_view

BLOCK_ROWS = 16
TRANS_DATA = Step("TransData", Core.AICORE)


def is_blocked(x: Operand) -> bool:
    return x.spec.format is Format.FRACTAL_NZ


def swapped(sizes: Shape) -> Shape:
    return (*sizes[:-2], sizes[-1], sizes[-2])


def is_transposed(spec: Spec) -> bool:
    """Whether it is a contiguous tensor with its last two axes exchanged."""
    if spec.rank < 2 or spec.strides[-2:] != (1, spec.shape[-2]):
        return False
    return spec._replace(shape=swapped(spec.shape), strides=swapped(spec.strides)).is_contiguous


def is_turned(spec: Spec) -> bool:
    """As the plain products tell a transposed operand: even a batch of one must have its stride."""
    if spec.strides[-1] != spec.shape[-2] or spec.shape[-2:] == (1, 1):
        return False
    return swapped(spec.strides) == row_major(swapped(spec.shape))


def without_copy(x: Operand) -> Operand:
    """A transposed operand takes no workspace, and is not checked against its storage shape."""
    return x.described_as(x.spec.densified()) if is_transposed(x.spec) else x


def strips_shape(shape: Shape, dtype: DType, width: int = 0) -> Shape:
    """The batch, then strips, rows and a strip's width. CANN takes any dtype but the 16-bit floats for a byte."""
    *batch, rows, columns = shape
    width = width or (16 if dtype in (DType.FLOAT16, DType.BF16) else 32)
    return (*batch, -(-columns // width), rows + -rows % BLOCK_ROWS, width)


def strips_of(call: Composer, weight: Operand) -> Operand:
    """The memory of a FRACTAL_NZ weight. Its strides say only whether it is the stored matrix or its transpose."""
    spec = weight.spec
    if spec.rank < 2 or not (spec.is_contiguous or is_transposed(spec)):
        raise undefined(f"{weight.name} in FRACTAL_NZ as {describe_view(spec)} is no whole matrix, nor its transpose")
    if spec.dtype is DType.FLOAT and spec.storage_shape[-1:] != (8,):  # as a cast may also make strips of 16
        raise undefined(f"{weight.name} in FRACTAL_NZ is DT_FLOAT, but not in the strips of 8 that a product reads")
    stored = swapped(spec.shape) if is_transposed(spec) else spec.shape
    return call.reinterpret(weight, spec.dtype, strips_shape(stored, spec.dtype, 256 // spec.dtype.bits))


def plain_matrices(call: Composer, x: Operand) -> Array:
    """The elements as they are stored, whichever of the layouts they are in."""
    if not is_blocked(x):
        return call.view(without_copy(x))
    rows, columns = (swapped(x.shape) if is_transposed(x.spec) else x.shape)[-2:]
    stored = side_by_side(call.view(strips_of(call, x)).sliced(-2, 0, rows), columns)
    return stored.moved(-1, -2) if is_transposed(x.spec) else stored


def side_by_side(strips: Array, columns: int) -> Array:
    wide = strips.moved(-3, -2)
    return wide.reshape((*wide.shape[:-2], wide.shape[-2] * wide.shape[-1])).sliced(-1, 0, columns)
