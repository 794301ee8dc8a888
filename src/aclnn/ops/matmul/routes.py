"""Which kernel multiplies two matrices or two batches, in which dtypes, and whether in blocks."""

import math
from typing import NamedTuple

from aclnn.ops import Core, Step, kernels, undefined
from aclnn.ops.matmul import strided
from aclnn.ops.matmul.cube import FLOAT_RESULT, CubeMath
from aclnn.ops.matmul.layouts import is_turned
from aclnn.ops.terms import Chip, DType, Family, Format, Spec

MAT_MUL_V2, MAT_MUL_V3 = Step("MatMul", Core.AICORE, "MatMulV2"), Step("MatMul", Core.AICORE, "MatMulV3")
BATCH_V2, BATCH_V3 = (Step("BatchMatMul", Core.AICORE, f"BatchMatMulV{version}") for version in (2, 3))
# A2 and A3 mostly choose between the two versions by a function that is not public.
MAT_MUL, BATCH = Step("MatMul", Core.AICORE), Step("BatchMatMul", Core.AICORE)


class Types(NamedTuple):
    factors: DType
    sums: DType  # as the kernel stores them
    bias: DType | None = None


class Route(NamedTuple):
    kernel: Step
    types: Types
    blocks_factors: bool = False  # by TransData, into FRACTAL_NZ
    blocks_sums: bool = False


def are_narrow(chip: Chip, left: DType, right: DType) -> bool:
    """Two FLOAT16 or two BF16 operands, on a chip that can be asked for their product in FLOAT."""
    return left is right is not DType.FLOAT and not chip.is_before_a2


def types_of(chip: Chip, mode: int, left: DType, right: DType, out: DType, bias: DType | None = None) -> Types:
    """As the operands ask for them. The layout may still change that of the sums."""
    if chip.is_before_a2:
        if not FLOAT_RESULT <= mode <= CubeMath.USE_HF32:
            raise undefined(f"cubeMathType is {mode}, but {chip.name} has only those from 0 to 3")
        sums = DType.FLOAT if mode == FLOAT_RESULT or DType.FLOAT in (out, bias) else DType.FLOAT16
        return Types(DType.FLOAT16, sums, bias and sums)
    is_narrow = are_narrow(chip, left, right)
    factors = left if is_narrow else DType.FLOAT16 if mode == CubeMath.USE_FP16 else DType.FLOAT
    sums = DType.FLOAT if mode == FLOAT_RESULT or (is_narrow and out is DType.FLOAT) else factors
    keeps_bias = bias is factors and mode != FLOAT_RESULT and (chip.is_950 or bias is DType.FLOAT16)
    return Types(factors, sums, bias and (bias if keeps_bias else DType.FLOAT))


def _sizes(left: Spec, right: Spec) -> tuple[int, int, int]:
    return left.shape[-2], left.shape[-1], right.shape[-1]


def has_long_sums(left: Spec, right: Spec, *, is_blocked: bool = False) -> bool:
    """Whether a chip before A2 shares each FLOAT16 sum among its cores."""
    rows, depth, columns = _sizes(left, right)
    if depth < 8 * max(rows, columns):
        return False
    return not is_blocked or (rows * depth * columns < 8 * 10**9 and max(rows, columns) < 50 * min(rows, columns))


def _is_plain_before_a2(left: Spec, right: Spec) -> bool:
    """CANN looks for the sizes of `right` at the places where `left` has them."""
    if left.dtype is not DType.FLOAT16:
        return False
    return all(size % 16 == 0 for size in left.shape[-2:] + right.shape[left.rank - 2 : left.rank])


def _blocks_before_a2(chip: Chip, left: Spec, right: Spec) -> tuple[bool, bool]:
    """For the factors and for the sums."""
    if _is_plain_before_a2(left, right):
        return False, False
    sizes = right.shape[-2 if right.format is Format.FRACTAL_NZ else -1 :]
    is_whole = left.dtype is DType.FLOAT16 and all(size % 16 == 0 for size in sizes)
    return True, not (chip.family is Family.ASCEND310P and is_whole)


def _reads_rows_on_a2(chip: Chip, left: Spec, right: Spec) -> bool:
    """Whether the kernel makes blocks of narrow floats as it reads them."""
    rows, depth, columns = _sizes(left, right)
    if depth == 1 or max(left.size, right.size) < 65536:
        return True
    is_row_by_row = not is_turned(left) and is_turned(right)
    if depth >= 15_000 and (rows // 128) * (columns // 128) < chip.cube_cores // 2 and not is_row_by_row:
        return True
    if depth >= max(27_392, 2 * rows, 2 * columns) and (depth % 128 == 0 or left.size + right.size < 2**30):
        return True
    lengths = (x.shape[-2 if is_turned(x) else -1] for x in (left, right))
    return all(length < 65536 and (length >= 128 or length % 16 == 0) for length in lengths)


def _is_wide_and_deep(left: Spec, right: Spec) -> bool:
    rows, depth, columns = _sizes(left, right)
    is_large = 9216 <= depth <= 20_480 and 9216 < columns <= 32_768 and rows <= 256
    return is_large and depth % 128 == columns % 128 == 0 and not is_turned(left)


def matrix_route(chip: Chip, mode: int, left: Spec, right: Spec, types: Types, *, keeps_sums: bool = False) -> Route:
    """A blocked `right` narrows the sums, unless the caller `keeps_sums`."""
    _, depth, columns = _sizes(left, right)
    has_weight = (left.format, right.format) == (Format.ND, Format.FRACTAL_NZ)
    asked, factors = types.sums, types.factors
    if has_weight and not (keeps_sums and not chip.is_before_a2):
        types = types._replace(sums=factors)
    if chip.is_before_a2:
        return _matrix_route_before_a2(chip, left, right, types, has_weight)
    if (
        depth == 1
        and types.sums is factors
        and not (has_weight or types.bias)
        and _suits_mul(chip, left, right, factors)
    ):
        return Route(kernels.MUL, types)
    if chip.is_950:
        return Route(MAT_MUL_V3, types)
    is_widened = types.sums is not factors
    types = types._replace(sums=factors) if types.bias else types
    if are_narrow(chip, left.dtype, right.dtype) and asked is factors and not _reads_rows_on_a2(chip, left, right):
        if columns % 256 == 0:
            return Route(MAT_MUL_V3, types, True)
        if not has_weight:
            return Route(MAT_MUL_V2, types, True, True)
    is_long = mode == CubeMath.USE_FP32_ADD and depth >= 2048 and left.dtype is DType.FLOAT
    is_special = has_weight if factors is DType.FLOAT else not has_weight and _is_wide_and_deep(left, right)
    return Route(MAT_MUL_V3 if is_widened or is_long or is_special else MAT_MUL, types)


def _suits_mul(chip: Chip, left: Spec, right: Spec, dtype: DType) -> bool:
    rows, _, columns = _sizes(left, right)
    if dtype is not DType.BF16:
        return True
    return chip.is_a2_or_a3 and is_turned(left) == is_turned(right) and columns <= 4000 and rows * columns >= 10_000


def _matrix_route_before_a2(chip: Chip, left: Spec, right: Spec, types: Types, has_weight: bool) -> Route:
    blocks_factors, blocks_sums = _blocks_before_a2(chip, left, right)
    is_shared = chip.family is not Family.ASCEND310B and has_long_sums(left, right, is_blocked=blocks_factors)
    is_wide = (types.sums is DType.FLOAT or is_shared) and not (has_weight or types.bias)
    types = types._replace(sums=DType.FLOAT if is_wide else DType.FLOAT16)
    is_middling = has_weight and not blocks_factors and all(2048 <= size <= 5504 for size in _sizes(left, right))
    kernel = MAT_MUL_V3 if chip.family is Family.ASCEND310P and is_middling else MAT_MUL_V2
    return Route(kernel, types, blocks_factors, blocks_sums or (blocks_factors and is_wide))


def batch_route(chip: Chip, left: Spec, right: Spec, types: Types, *, is_added: bool = False) -> Route:
    """A2 and A3 try to keep sums in FLOAT if something `is_added` to them."""
    rows, depth, columns = _sizes(left, right)
    has_weight, is_widened = right.format is Format.FRACTAL_NZ, types.sums is not types.factors
    if chip.is_before_a2:
        is_blocked = not _is_plain_before_a2(left, right)
        return Route(BATCH_V2, types, is_blocked, is_blocked)
    if depth == 1 and not (has_weight or is_widened or types.bias):
        if chip.is_950 and not strided.keeps_outer_products(chip, types.factors, left, right):
            return Route(kernels.MUL, types)
        if not chip.is_950 and (types.factors is not DType.BF16 or columns <= 4000):
            return Route(kernels.MUL, types)
    reads_columns = is_turned(left) and rows > 1
    if chip.is_950:
        is_single = math.prod(right.shape[:-2]) == 1 and not (reads_columns and math.prod(left.shape[:-2]) > 1)
        return Route(MAT_MUL_V3 if is_single else BATCH_V3, types)
    is_tiny = columns == 1 and max(rows, depth) <= 8 and not (reads_columns or types.bias)
    kernel = BATCH_V3 if has_weight or is_widened or is_tiny else BATCH_V2 if types.bias else BATCH
    return Route(kernel, types._replace(sums=DType.FLOAT) if is_added else types)
