"""The two layouts that a card multiplies without a copy: transposed, and FRACTAL_NZ.

FRACTAL_NZ cuts a matrix into strips of 32 bytes' width, and stores one after another. Each is padded to a multiple of
16 rows, and the last to its full width.
"""

from aclnn.core.spec import row_major
from aclnn.ir import structure
from aclnn.ir.array import Array
from aclnn.ops import Composer, Core, Operand, Step, unsupported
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
    has_other_width = spec.dtype is DType.FLOAT and spec.storage_shape[-1:] != (8,)  # as CANN also has strips of 16
    if spec.rank < 2 or has_other_width or spec.unpacked or not (spec.is_contiguous or is_transposed(spec)):
        raise unsupported(f"{weight.name} in FRACTAL_NZ as {describe_view(spec)}")
    stored = swapped(spec.shape) if is_transposed(spec) else spec.shape
    return call.reinterpret(weight, spec.dtype, strips_shape(stored, spec.dtype, 256 // spec.dtype.bits))


def plain_matrices(call: Composer, x: Operand) -> Array:
    """The elements as they are stored, whichever of the layouts they are in."""
    if not is_blocked(x):
        return call.view(without_copy(x))
    rows, columns = (swapped(x.shape) if is_transposed(x.spec) else x.shape)[-2:]
    stored = side_by_side(call.view(strips_of(call, x)).sliced(-2, 0, rows), columns)
    return stored.moved(-1, -2) if is_transposed(x.spec) else stored


def times_strips(left: Array, strips: Array, weight: Spec) -> Array:
    """`left @ weight`, from the weight's strips. Their padding may hold anything, and is left out of the sums."""
    depth, columns = weight.shape[-2:]
    if not is_transposed(weight):
        return side_by_side(structure.matmul(left.unsqueezed(-3), strips.sliced(-2, 0, depth)), columns)
    groups, products = strips.sliced(-2, 0, columns).moved(-1, -2), []
    for first, count, size in runs_of_groups(depth, width := strips.shape[-1]):
        right = groups.sliced(-3, first, first + count).sliced(-2, 0, size)
        products.append(times_groups(left.sliced(-1, first * width, first * width + count * size), right))
    return sum(products[1:], products[0])


def side_by_side(strips: Array, columns: int) -> Array:
    wide = strips.moved(-3, -2)
    return wide.reshape((*wide.shape[:-2], wide.shape[-2] * wide.shape[-1])).sliced(-1, 0, columns)


def runs_of_groups(depth: int, size: int) -> list[tuple[int, int, int]]:
    """The whole groups, and then a shorter one if any is left: the first group, the count and the size of each run."""
    whole, rest = divmod(depth, size)
    return [run for run in ((0, whole, size), (whole, 1, rest)) if run[1] and run[2]]


def times_groups(left: Array, right: Array) -> Array:
    """`left @ right`, where the rows of `right` are split into two axes."""
    left = left.split(-1, right.shape[-3:-1]).unsqueezed(-3)
    right = right.moved(-1, -3).unsqueezed(-4)
    rank = max(left.rank, right.rank)
    left, right = (x.reshape((1,) * (rank - x.rank) + x.shape) for x in (left, right))
    return structure.contract(left, right, [-2, -1]).squeezed([-2, -1])
