"""aclnnQuantMatmulV3 to V5, and aclnnQuantMatmulWeightNz."""

import math
from collections.abc import Callable
from typing import Any

from aclnn.core.spec import BLOCKED_FORMATS
from aclnn.ops import AclnnError, Composer, Operand, Operator, Results, Status, checks, invalid, operator
from aclnn.ops.matmul.layouts import is_blocked, strips_shape, without_copy
from aclnn.ops.quant import scaled_checks, scaling
from aclnn.ops.quant.scaled_arguments import Arguments, multiplied_shape, product_shape, unpacked
from aclnn.ops.quant.scaled_values import multiply
from aclnn.ops.terms import ByChip, Chip, DType, Format, Shape, Spec
from aclnn.ops.training import present

_IN_BLOCKS = (Format.FRACTAL_NZ, Format.FRACTAL_NZ_C0_4, Format.FRACTAL_NZ_C0_32)
_STRIP_WIDTHS = {DType.INT4: 64, DType.FLOAT4_E2M1: 64, DType.INT32: 8}
_BYTES = {DType.INT8, DType.HIFLOAT8, *scaling.BYTE_FLOATS}
_TAKES = {"x1 x2": scaled_checks.OPERANDS, "out": ByChip("INT8 FLOAT16", from_a2="BF16 INT32", on_950="FLOAT")}


def _result(left: Operand, right: Operand, by_row: Operand | None, scale: Operand, *swaps: bool) -> tuple[DType, Shape]:
    is_half = scale.dtype is DType.FLOAT if by_row else scaling.is_packed(scale)
    shapes = (multiplied_shape(x, is_swapped) for x, is_swapped in zip((left, right), swaps, strict=True))
    return DType.FLOAT16 if is_half and not left.dtype.format else DType.BF16, product_shape(*shapes)


def _results(*arguments: Any) -> Results:
    return [_result(*arguments[:4], *arguments[-3:-1])]


def _refuse_blocks_on_950(chip: Chip, left: Spec | None, right: Spec | None, *others: object) -> None:
    if chip.is_950 and right and right.format in _IN_BLOCKS:
        raise invalid(f"x2 has format {right.format.name}, but must have a plain one, such as ND")


def _declared(
    name: str, source: str, first: Callable[..., None] | None = None
) -> Callable[[Callable[..., None]], Operator]:
    return operator(
        f"""{name}(Tensor x1, Tensor x2, Tensor? x1Scale, Tensor x2Scale, Tensor? yScale, Tensor? x1Offset,
        Tensor? x2Offset, Tensor? yOffset, Tensor? bias, bool transposeX1 = false, bool transposeX2 = false,
        int64_t groupSize = 0, out Tensor out)""",
        source,
        _TAKES,
        results=_results,
        step=None,
        before_nulls=first,
    )


@_declared("QuantMatmulV5", "nn/quant_matmul_v5", _refuse_blocks_on_950)
def quant_matmul(call: Composer, *arguments: Any) -> None:
    """`(x1 * x1Scale) @ (x2 * x2Scale) + bias`, for INT8, and for 8-bit floats on the 950. Batches broadcast.

    Scales are vectors, with one for each row of `x1` and column of `x2`. `x2Scale` may have just one, and so may
    `x1Scale` for floats. `bias` is added before the scales if it is INT32 or `x2Scale` has 64 bits. An INT32 `out`
    is not scaled. A 64-bit `x2Scale` is as `aclnnTransQuantParamV2` packs it; an INT8 `out` gets the offset from there,
    not from `x2Offset`.

    For floats, FLOAT scales may instead have their operands' ranks, and an element for each block of 128 by 128, or in
    `x1` of 1 by 128; then there is no `bias`. FLOAT8_E8M0 scales have an element for each 32 along the summed axis, in
    pairs along a further last axis. Scales are transposed as their operands are, also in memory. `groupSize` has the
    block's rows, columns and depth from bits 32, 16 and 0; a 0 is inferred.

    Before the 950, INT8 scales by block need a FLOAT `bias`, a BF16 `out`, a whole `groupSize`, and `x2` transposed,
    with a multiple of 256 rows of a multiple of 512. The 310P needs `x2` in FRACTAL_NZ.

    An INT32 operand holds eight INT4 to an element. These are the further forms with 4 bits:

    | `x1`, `x2` | Result | Scales |
    |---|---|---|
    | INT4, INT4 | `x1Scale * x1 @ ((x2 - x2Offset) * x2Scale)` | as for INT8; or, with a FLOAT16 offset, by 256 rows |
    | INT8, INT32 | `x1Scale * ((x1 - 8) @ (x2 * x2Scale) + yOffset)` | 64-bit, by column or by 256 rows; A2 and A3 |
    | FLOAT4_E2M1, both | as above | FLOAT8_E8M0; the 950 |
    | 8-bit float, FLOAT4_E2M1 | as above | FLOAT8_E8M0; the 950 |
    | 8-bit float, FLOAT4_E2M1 | `x1 @ (x2 * x2Scale) * yScale` | 16-bit for each 32 rows, rounded as `x1` is; the 950 |

    Scaled sums are kept in FLOAT, though for INT8 times INT32 a card keeps them in FLOAT16.
    """
    given = Arguments._make(arguments)
    has_floats, has_integers = given.has_mixed_floats, given.are(DType.INT8, DType.INT32)
    extras = given.left_offset, None if has_integers else given.out_offset
    require_empty(Status.ACLNN_ERR_PARAM_NULLPTR, *extras, None if has_floats or has_integers else given.out_scale)
    if (has_floats or has_integers) and given.right_offset:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "x2Offset must be null for an x2 of 4 bits")
    if not (has_floats or has_integers) and _has_nothing_to_do(call, given):
        return
    make_contiguous(call, given)
    stored, groups = given.as_stored(), given.groups
    if has_floats:
        scaled_checks.check_mixed_floats(call, stored)
    elif has_integers:
        scaled_checks.check_mixed_integers(call, stored := stored.unpacked() if given.right.rank else stored)
    else:
        scaled_checks.require_matrices(stored)
        if call.chip.is_before_a2 and given.left_scale:
            checks.require_rank(given.right_scale, 1)
        if is_blocked(given.right):
            require_strips(call, stored)
        stored = stored.unpacked()
        groups = scaled_checks.inferred_groups(stored)
        if stored.are(DType.INT8, DType.INT4) and not call.chip.is_a2_or_a3:
            raise scaled_checks.lacks(call, "products of DT_INT8 and DT_INT4")
        scaled_checks.check_product(call, stored, groups)
    multiply(call, given, stored, groups)


@_declared("QuantMatmulWeightNz", "nn/quant_matmul_weight_nz")
def quant_matmul_weight_nz(call: Composer, *arguments: Any) -> None:
    """`aclnnQuantMatmulV5` with `x2` in FRACTAL_NZ, as `aclnnNpuFormatCast` leaves it.

    8-bit floats are both FLOAT8_E4M3FN or both HIFLOAT8. `groupSize` is not inferred for scales by block. A 4-bit `x2`
    lies in strips of 64 elements, but of 32 beside FLOAT8_E4M3FN, where a FLOAT element may stand for eight. Before the
    950, a card goes by the size of the storage alone, whatever the format.
    """
    given = Arguments._make(arguments)
    left, right, scale = given.left, given.right, given.right_scale
    has_floats, has_integers = _has_older_mixed_floats(given), _has_older_mixed_integers(given)
    has_groups = has_floats or scale.dtype is DType.FLOAT8_E8M0
    takes_offset = has_integers and scale.dtype is DType.UINT64 and given.left_scale
    extras = given.left_offset, None if takes_offset else given.out_offset, None if has_groups else given.out_scale
    require_empty(Status.ACLNN_ERR_PARAM_INVALID, *extras)
    has_blocks = {left.dtype, right.dtype} <= _BYTES and given.have_scales(DType.FLOAT) and given.have_matrix_scales
    if given.group_size and not (has_groups or has_blocks):
        raise invalid(f"groupSize is {given.group_size}, but must be 0 for scales that are vectors")
    if call.chip.is_950:
        _check_blocks_on_950(given, has_floats=has_floats)
    checks.require_rank(right, *range(2, 9))
    width = 32 if has_floats else _STRIP_WIDTHS.get(right.dtype, 32)
    _multiply_as_older(call, in_blocks(call, given, width // 8 if has_floats and right.dtype is DType.FLOAT else width))


def _older_results(left: Operand, right: Operand, scale: Operand, offset: Operand | None, *others: Any) -> Results:
    *vectors, _, swaps_left, swaps_right = others
    dtype, shape = _result(left, right, next(iter(vectors), None), scale, swaps_left, swaps_right)
    return [(DType.INT8 if offset else dtype, shape)]


@operator(
    """QuantMatmulV4(Tensor x1, Tensor x2, Tensor scale, Tensor? offset, Tensor? pertokenScaleOptional, Tensor? bias,
    bool transposeX1 = false, bool transposeX2 = false, out const Tensor out)""",
    "nn/quant_matmul_v4",
    _TAKES,
    results=_older_results,
    step=None,
)
def quant_matmul_v4(call: Composer, *arguments: Any) -> None:
    """`aclnnQuantMatmulV5` without groups: `scale` and `offset` are those of `x2`. The 310P takes a plain `x2` too."""
    left, right, scale, offset, by_row, bias, swaps_left, swaps_right, out = arguments
    given = Arguments(left, right, by_row, scale, None, None, offset, None, bias, swaps_left, swaps_right, 0, out)
    _multiply_as_older(call, given, checks_strips=is_blocked(right))


@operator(
    """QuantMatmulV3(Tensor x1, Tensor x2, Tensor scale, Tensor? offset, Tensor? bias, bool transposeX1 = false,
    bool transposeX2 = false, out const Tensor out)""",
    "nn/quant_matmul_v3",
    _TAKES,
    results=_older_results,
    step=None,
)
def quant_matmul_v3(call: Composer, *arguments: Any) -> None:
    """`aclnnQuantMatmulV4` without scales for the rows."""
    quant_matmul_v4.compose(call, *arguments[:4], None, *arguments[4:])


def _has_older_mixed_floats(given: Arguments) -> bool:
    return given.left.dtype is DType.FLOAT8_E4M3FN and given.right.dtype in (DType.FLOAT, DType.FLOAT4_E2M1)


def _has_older_mixed_integers(given: Arguments) -> bool:
    return given.left.dtype is DType.INT8 and given.right.dtype in (DType.INT4, DType.INT32)


def _multiply_as_older(call: Composer, given: Arguments, *, checks_strips: bool = False) -> None:
    chip, scale, stored, groups = call.chip, given.right_scale, given.as_stored(), given.groups
    has_floats = _has_older_mixed_floats(given)
    if not (has_floats or _has_older_mixed_integers(given)) and _has_nothing_to_do(call, given):
        return
    make_contiguous(call, given)
    if has_floats:
        if given.right.dtype is DType.FLOAT and given.right.rank:
            stored = stored._replace(right=unpacked(stored.right, DType.FLOAT4_E2M1))
        scaled_checks.check_mixed_floats(call, stored, is_older=True)
        return multiply(call, given, stored, groups)
    scaled_checks.require_matrices(stored)
    checks.require_rank(scale, *(range(3, 8) if scale.dtype is DType.FLOAT8_E8M0 else (1, given.right.rank)))
    if checks_strips:
        require_strips(call, stored if chip.is_950 else stored._replace(swaps_right=given.swaps_right))
    stored = stored.unpacked()
    if not scaled_checks.OPERANDS[chip] or (
        chip.is_before_a2 and DType.INT4 in (stored.left.dtype, stored.right.dtype)
    ):
        raise scaled_checks.lacks(call, "4-bit operands" if scaled_checks.OPERANDS[chip] else "this operator")
    if chip.is_950:
        groups = scaled_checks.inferred_groups(stored) if scale.dtype is DType.FLOAT8_E8M0 else groups
        scaled_checks.check_product(call, stored, groups)
    else:
        scaled_checks.check_older_product(call, stored)
    return multiply(call, given, stored, groups)


def require_empty(status: Status, *operands: Operand | None) -> None:
    for each in present(*operands):
        if not each.is_empty:
            raise AclnnError(status, f"{each.name} must be null or empty for these operands")


def _has_nothing_to_do(call: Composer, given: Arguments) -> bool:
    if not call.chip.is_950 or min(given.left.rank, given.right.rank) < 2:
        return False
    return not given.left_shape[-2] or not (given.right_shape[-1] or is_blocked(given.right))


def make_contiguous(call: Composer, given: Arguments) -> None:
    vectors = present(given.left_scale, given.right_scale, given.bias, given.right_offset)
    call.make_contiguous(*map(without_copy, (given.left, *vectors, *[given.right] * (not is_blocked(given.right)))))


def _check_blocks_on_950(given: Arguments, *, has_floats: bool) -> None:
    for scale in present(given.left_scale, given.right_scale) if given.are(DType.INT8) else ():
        checks.require_rank(scale, 1)
    checks.require_format(given.right, *_IN_BLOCKS[: 3 if has_floats else 1])
    if not has_floats and 1 in given.right.shape[-2:]:
        raise invalid(f"x2 has shape {list(given.right.shape)}, but in FRACTAL_NZ needs more than one row and column")


def in_blocks(call: Composer, given: Arguments, width: int) -> Arguments:
    """Whatever its format, `x2` counts as FRACTAL_NZ if its storage has the size for strips of this width."""
    spec = given.right.spec
    blocked = given._replace(right=given.right.described_as(spec._replace(format=Format.FRACTAL_NZ)))
    size = math.prod(strips_shape(blocked.as_stored().right.shape, spec.dtype, width))
    if math.prod(spec.storage_shape) != size:
        raise invalid(f"x2 has the storage shape {list(spec.storage_shape)}, but in FRACTAL_NZ it has {size} elements")
    if spec.format not in BLOCKED_FORMATS and len(spec.storage_shape) <= spec.rank:
        call.depart(f"x2 has format {spec.format.name}, but a card reads it as FRACTAL_NZ")
    return blocked


def require_strips(call: Composer, stored: Arguments) -> None:
    """The storage shape of an `x2` in FRACTAL_NZ must count the blocks along the summed axis."""
    storage, depth = stored.right.spec.storage_shape, stored.left_shape[-1]
    axis, width = (-4, 32) if stored.swaps_right else (-3, 16)
    is_counted = not stored.are(DType.INT8) or storage[axis:][:1] == (-(-depth // width),)
    if not 4 <= len(storage) <= 8 or not (is_counted or not scaled_checks.OPERANDS[call.chip]):
        raise invalid(f"x2 has the storage shape {list(storage)}, which is not that of its blocks in FRACTAL_NZ")
