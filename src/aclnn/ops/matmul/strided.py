"""The strided operands that the 950 multiplies where they lie, which depends on how it would divide the work."""

import math
from itertools import pairwise

from aclnn.ops.matmul.cube import DOWN_TO_HF32, CubeMath
from aclnn.ops.matmul.layouts import is_turned
from aclnn.ops.terms import Chip, DType, Format, Shape, Spec

_L0_INPUT_BYTES, _L0_SUM_BYTES, _L1_BYTES, _VECTOR_BYTES = 64 * 1024, 256 * 1024, 512 * 1024, 248 * 1024
_BATCH_IN_THE_MIDDLE, _BATCH_IN_THE_MIDDLE_TURNED = (1, 0, 2), (2, 0, 1)  # the axes, by falling stride


def aligned(size: int, unit: int = 16) -> int:
    return size + -size % unit


def _count(size: int, unit: int) -> int:
    return -(-size // unit)


def _is_exact(dtype: DType, mode: int) -> bool:
    return dtype is DType.FLOAT and mode not in DOWN_TO_HF32


def _has_few_long_sums(chip: Chip, dtype: DType, mode: int, count: int, rows: int, depth: int, columns: int) -> bool:
    tile, least = 32 if _is_exact(dtype, mode) else 256, max(8192, 256 * chip.cube_cores) * 8 // dtype.bits
    if aligned(depth, 256) < least or (_is_exact(dtype, mode) and depth > 2_000_000):
        return False
    return count * _count(rows, tile) * _count(columns, tile) <= chip.cube_cores // 2


def splits_sums(chip: Chip, dtype: DType, mode: int, rows: int, depth: int, columns: int) -> bool:
    """Whether several cores share a sum: for few results, or for a last round that would leave most cores idle."""
    if _has_few_long_sums(chip, dtype, mode, 1, rows, depth, columns):
        return True
    cores = chip.cube_cores
    if _is_exact(dtype, mode) or depth < max(8192, 128 * cores) * 8 // dtype.bits or rows % 256 or columns % 256:
        return False
    tiles = rows * columns // 256**2
    return tiles > cores and 0 < tiles % cores <= cores // 2


def is_slice_of_rows(chip: Chip, left: Spec, right: Spec, mode: int) -> bool:
    """A box in its storage, with rows that are runs of memory."""
    if not chip.is_950 or left.rank not in (2, 3) or left.is_contiguous or mode == CubeMath.USE_FP32_ADD:
        return False
    if left.dtype is not right.dtype or Format.FRACTAL_NZ in (left.format, right.format) or 1 in left.shape[1:]:
        return False
    pitches, offset = (math.prod(left.storage_shape), *left.strides), left.offset
    if left.strides[-1] != 1 or min(pitches) < 1 or any(outer % inner for outer, inner in pairwise(pitches)):
        return False
    whole = [outer // inner for outer, inner in pairwise(pitches)]
    for size, room, stride in zip(left.shape, whole, left.strides, strict=True):
        start, offset = divmod(offset, stride)
        if start + size > room:
            return False
    return left.rank == 2 or (left.shape[0] == whole[0] and (left.shape[2] != whole[2] or 16 % left.shape[1] == 0))


def reads_slice(chip: Chip, dtype: DType, mode: int, rows: int, depth: int, columns: int) -> bool:
    return not (splits_sums(chip, dtype, mode, rows, depth, columns) or (_is_exact(dtype, mode) and depth > 2048))


def batch_order(chip: Chip, x: Spec) -> Shape | None:
    """The axes by falling stride, for a permuted tensor whose batch lies between its rows and its columns."""
    if not chip.is_950 or x.rank != 3 or 1 in x.shape or math.prod(x.storage_shape) != x.size:
        return None
    for order in (_BATCH_IN_THE_MIDDLE, _BATCH_IN_THE_MIDDLE_TURNED):
        outer, _, inner = order
        if (x.strides[outer], x.strides[0], x.strides[inner]) == (x.shape[0] * x.shape[inner], x.shape[inner], 1):
            return None if x.format is Format.FRACTAL_NZ else order
    return None


def batches_read_in_place(chip: Chip, left: Spec, right: Spec, mode: int, *, has_bias: bool) -> tuple[bool, bool]:
    """Of the left operand and of the right one."""
    if not (order := batch_order(chip, right)) or left.dtype is not right.dtype:
        return False, False
    if _batch(left) == _batch(right):
        sizes = math.prod(left.shape[:-2]), *left.shape[-2:], right.shape[-1]
        is_merged = not has_bias and _merges_batches(chip, left, mode, *sizes)
        if is_merged or _has_few_long_sums(chip, left.dtype, mode, *sizes):
            return False, False
    is_whole = not has_bias and takes_whole_matrices(chip, left, right)
    if not (left_order := batch_order(chip, left)):
        return False, is_whole
    are_both = (left_order, order) == (_BATCH_IN_THE_MIDDLE, _BATCH_IN_THE_MIDDLE_TURNED) and not is_whole
    return are_both, are_both


def _batch(x: Spec) -> Shape:
    return (1,) * (6 - x.rank) + x.shape[:-2]


def _fits_twice(dtype: DType, left: int, right: int, sums: int) -> bool:
    """Whether the Cube unit's own buffers hold this many elements of each, and the next ones as well."""
    return 2 * max(left, right) * dtype.bits // 8 <= _L0_INPUT_BYTES and 8 * sums <= _L0_SUM_BYTES


def _merges_batches(chip: Chip, left: Spec, mode: int, count: int, rows: int, depth: int, columns: int) -> bool:
    dtype = left.dtype
    if (
        _is_exact(dtype, mode)
        or count < 4 * chip.cube_cores
        or rows > columns
        or aligned(depth, 256 // dtype.bits) < 64
    ):
        return False
    rows, columns = 4 * aligned(rows) if is_turned(left) and rows > 1 else aligned(4 * rows), 4 * aligned(columns)
    return _fits_twice(dtype, 16 * rows, 16 * columns, rows * columns)


def takes_whole_matrices(chip: Chip, left: Spec, right: Spec) -> bool:
    """Whether each core gets matrices of its own."""
    count, cores = math.prod(left.shape[:-2]), chip.cube_cores
    if _batch(left) != _batch(right) or count <= cores:
        return False
    rows, depth, columns = map(aligned, (*left.shape[-2:], right.shape[-1]))
    if not (held := _L1_BYTES * 4 // ((rows + columns) * depth * left.dtype.bits)):
        return False
    is_balanced = 5 * count >= 4 * cores * held * _count(_count(count, held), cores)
    return is_balanced or _fits_twice(left.dtype, rows * depth, depth * columns, rows * columns)


def keeps_outer_products(chip: Chip, dtype: DType, left: Spec, right: Spec) -> bool:
    """Whether the batched kernel takes a depth of 1 itself, as it does for many small matrices."""
    count, rows, columns, block = math.prod(left.shape[:-2]), left.shape[-2], right.shape[-1], 256 // dtype.bits
    if _batch(left) == _batch(right) and count > chip.cube_cores:
        of_left = aligned(rows) * (16 if is_turned(left) else block)
        of_right = aligned(columns) * (block if is_turned(right) else 16)
        if _fits_twice(dtype, of_left, of_right, aligned(rows) * aligned(columns)):
            return True
    if count < 128 or columns == 1 or block < columns <= 8 * block or columns % (8 * block) == 0:
        return False
    rows, columns = aligned(rows, block), aligned(columns, block)
    return (rows + columns + rows * columns) * dtype.bits // 8 <= _VECTOR_BYTES
