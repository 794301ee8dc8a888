"""aclnnQuantMatmulV5 and aclnnQuantMatmulWeightNz, for INT8 and 8-bit floats."""

import math
from collections.abc import Callable
from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.structure import matmul
from aclnn.level0.composer import Value
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Interim,
    Operand,
    Operator,
    Results,
    Status,
    Step,
    checks,
    invalid,
    operator,
    undefined,
    unsupported,
)
from aclnn.ops.matmul.layouts import is_blocked, is_transposed, plain_matrices, strips_shape, without_copy
from aclnn.ops.quant import scaled_checks, scaling
from aclnn.ops.quant.scaled_arguments import Arguments, Groups, product_shape, shape_of, unpacked
from aclnn.ops.quant.scaling import BYTE_FLOATS, MICRO_GROUP
from aclnn.ops.terms import ByChip, Chip, DType, Format, Shape, Spec, log_name
from aclnn.ops.training import present

_STEP = Step("QuantBatchMatmulV3", Core.AICORE)
_IN_BLOCKS = (Format.FRACTAL_NZ, Format.FRACTAL_NZ_C0_4, Format.FRACTAL_NZ_C0_32)
_STRIP_WIDTHS = {DType.INT4: 64, DType.FLOAT4_E2M1: 64, DType.INT32: 8}
_FEWEST_ROWS_IN_BLOCKS = 1024  # on the 310P, with a bias


def _results(left: Operand, right: Operand, left_scale: Operand | None, scale: Operand, *others: Any) -> Results:
    *_, swaps_left, swaps_right, _ = others
    is_half = left.dtype is DType.INT8 and (scale.dtype is DType.FLOAT if left_scale else scaling.is_packed(scale))
    shape = product_shape(shape_of(left, swaps_left), shape_of(right, swaps_right))
    return [(DType.FLOAT16 if is_half else DType.BF16, shape)]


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
        {"x1 x2": scaled_checks.OPERANDS, "out": ByChip("INT8 FLOAT16", from_a2="BF16 INT32", on_950="FLOAT")},
        results=_results,
        step=None,
        before_nulls=first,
    )


@_declared("QuantMatmulV5", "nn/quant_matmul_v5", _refuse_blocks_on_950)
def quant_matmul(call: Composer, *arguments: Any) -> None:
    """`(x1 * x1Scale) @ (x2 * x2Scale) + bias`, for INT8, and for 8-bit floats on the 950. Batches broadcast.

    Scales are vectors, with one for each row of `x1` and column of `x2`. `x2Scale` may have just one, and so may
    `x1Scale` for floats. An INT32 `bias` is added before the scales, and an INT32 `out` is not scaled. A 64-bit
    `x2Scale` is as `aclnnTransQuantParamV2` packs it; an INT8 `out` gets the offset from there, not from `x2Offset`.

    For floats, FLOAT scales may instead have their operands' ranks, and an element for each block of 128 by 128, or in
    `x1` of 1 by 128; then there is no `bias`. FLOAT8_E8M0 scales have an element for each 32 along the summed axis, in
    pairs along a further last axis. Scales are transposed as their operands are, also in memory. `groupSize` has the
    block's rows, columns and depth from bits 32, 16 and 0; a 0 is inferred.

    The 310P needs `x2` in FRACTAL_NZ.

    Not implemented: 4-bit operands, and for INT8 scales by block. Before the 950, nor are a `groupSize`, or an
    `x2Offset` without an INT8 `out`.
    """
    given = Arguments._make(arguments)
    has_floats = given.left.dtype in BYTE_FLOATS and given.right.dtype is DType.FLOAT4_E2M1
    has_integers = given.are(DType.INT8, DType.INT32)
    extras = given.left_offset, None if has_integers else given.out_offset
    _require_empty(Status.ACLNN_ERR_PARAM_NULLPTR, *extras, None if has_floats or has_integers else given.out_scale)
    if (has_floats or has_integers) and given.right_offset:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "x2Offset must be null for an x2 of 4 bits")
    if not (has_floats or has_integers) and _has_nothing_to_do(call, given):
        return
    _make_contiguous(call, given)
    stored = given.as_stored()
    if has_floats:
        scaled_checks.check_mixed_floats(call, stored)
    elif has_integers:
        scaled_checks.check_mixed_integers(call, stored.unpacked() if given.right.rank else stored)
    else:
        scaled_checks.require_matrices(stored)
        if call.chip.is_before_a2 and given.left_scale:
            checks.require_rank(given.right_scale, 1)
        if is_blocked(given.right):
            _require_strips(call, stored)
        stored = stored.unpacked()
        groups = scaled_checks.inferred_groups(stored)
        if stored.are(DType.INT8, DType.INT4) and (call.chip.is_950 or call.chip.is_before_a2):
            raise scaled_checks.lacks(call, "products of DT_INT8 and DT_INT4")
        scaled_checks.check_product(call, stored, groups)
        return _multiply(call, given, stored, groups)
    raise unsupported("an 8-bit x1 with a 4-bit x2")


@_declared("QuantMatmulWeightNz", "nn/quant_matmul_weight_nz")
def quant_matmul_weight_nz(call: Composer, *arguments: Any) -> None:
    """`aclnnQuantMatmulV5` with `x2` in FRACTAL_NZ, as `aclnnNpuFormatCast` leaves it.

    Floats are both FLOAT8_E4M3FN or both HIFLOAT8. `groupSize` is not inferred for scales by block. Before the 950, a
    card goes by the size of the storage alone; an `x2` of that size with another format is not implemented.
    """
    given = Arguments._make(arguments)
    left, right, scale = given.left, given.right, given.right_scale
    has_floats = left.dtype is DType.FLOAT8_E4M3FN and right.dtype in (DType.FLOAT, DType.FLOAT4_E2M1)
    has_integers = left.dtype is DType.INT8 and right.dtype in (DType.INT4, DType.INT32)
    has_groups = has_floats or scale.dtype is DType.FLOAT8_E8M0
    takes_offset = has_integers and scale.dtype is DType.UINT64 and given.left_scale
    extras = given.left_offset, None if takes_offset else given.out_offset, None if has_groups else given.out_scale
    _require_empty(Status.ACLNN_ERR_PARAM_INVALID, *extras)
    if given.group_size and not (has_groups or (given.have_scales(DType.FLOAT) and given.have_matrix_scales)):
        raise invalid(f"groupSize is {given.group_size}, but must be 0 for scales that are vectors")
    if call.chip.is_950:
        _check_blocks_on_950(given, has_floats=has_floats)
    stored = _in_blocks(given.as_stored(), has_floats=has_floats)
    if not (has_floats or has_integers) and _has_nothing_to_do(call, given):
        return
    if has_floats:
        scaled_checks.check_mixed_floats(call, stored)
        raise unsupported("an 8-bit x1 with a 4-bit x2")
    _make_contiguous(call, given)
    scaled_checks.require_matrices(stored)
    checks.require_rank(scale, *(range(3, 8) if scale.dtype is DType.FLOAT8_E8M0 else (1, right.rank)))
    stored = stored.unpacked()
    if call.chip.is_before_a2 and (
        DType.INT4 in (stored.left.dtype, stored.right.dtype) or not scaled_checks.OPERANDS[call.chip]
    ):
        raise scaled_checks.lacks(call, "4-bit operands" if scaled_checks.OPERANDS[call.chip] else "this operator")
    groups = scaled_checks.inferred_groups(stored) if has_groups and call.chip.is_950 else given.groups
    if call.chip.is_950:
        scaled_checks.check_product(call, stored, groups)
    else:
        scaled_checks.check_blocked_before_950(call, stored)
    if not is_blocked(right):
        raise unsupported(f"an x2 in the format {right.spec.format.name}")
    _multiply(call, given, stored, groups)


def _require_empty(status: Status, *operands: Operand | None) -> None:
    for each in present(*operands):
        if not each.is_empty:
            raise AclnnError(status, f"{each.name} must be null or empty for these operands")


def _has_nothing_to_do(call: Composer, given: Arguments) -> bool:
    if not call.chip.is_950 or min(given.left.rank, given.right.rank) < 2:
        return False
    return not given.left_shape[-2] or not (given.right_shape[-1] or is_blocked(given.right))


def _make_contiguous(call: Composer, given: Arguments) -> None:
    vectors = present(given.left_scale, given.right_scale, given.bias, given.right_offset)
    call.make_contiguous(*map(without_copy, (given.left, *vectors, *[given.right] * (not is_blocked(given.right)))))


def _check_blocks_on_950(given: Arguments, *, has_floats: bool) -> None:
    for scale in present(given.left_scale, given.right_scale) if given.are(DType.INT8) else ():
        checks.require_rank(scale, 1)
    checks.require_format(given.right, *_IN_BLOCKS[: 3 if has_floats else 1])
    if not has_floats and 1 in given.right.shape[-2:]:
        raise invalid(f"x2 has shape {list(given.right.shape)}, but in FRACTAL_NZ needs more than one row and column")


def _in_blocks(stored: Arguments, *, has_floats: bool) -> Arguments:
    """Whatever its format, `x2` counts as FRACTAL_NZ if its storage has the size for that."""
    right, storage = stored.right, stored.right.spec.storage_shape
    checks.require_rank(right, *range(2, 9))
    width = 32 if has_floats else _STRIP_WIDTHS.get(right.dtype, 32)
    is_packed = has_floats and right.dtype is DType.FLOAT
    size = math.prod(strips_shape(right.shape, right.dtype, width // 8 if is_packed else width))
    if math.prod(storage) != size:
        raise invalid(f"x2 has the storage shape {list(storage)}, but in FRACTAL_NZ it has {size} elements")
    right = unpacked(right, DType.FLOAT4_E2M1) if is_packed else right
    return stored._replace(right=right.described_as(right.spec._replace(format=Format.FRACTAL_NZ)))


def _require_strips(call: Composer, stored: Arguments) -> None:
    """The storage shape of an `x2` in FRACTAL_NZ must count the blocks along the summed axis."""
    storage, depth = stored.right.spec.storage_shape, stored.left_shape[-1]
    axis, width = (-4, 32) if stored.swaps_right else (-3, 16)
    is_counted = not stored.are(DType.INT8) or storage[axis:][:1] == (-(-depth // width),)
    if not 4 <= len(storage) <= 8 or not (is_counted or not scaled_checks.OPERANDS[call.chip]):
        raise invalid(f"x2 has the storage shape {list(storage)}, which is not that of its blocks in FRACTAL_NZ")


def _multiply(call: Composer, given: Arguments, stored: Arguments, groups: Groups) -> None:
    left, right, out = given.left, given.right, given.out
    _require_kernel(call, given, stored)
    a, b = (plain_matrices(call, each) for each in (left, right))
    a, b = a.moved(-1, -2) if given.swaps_left else a, b.moved(-1, -2) if given.swaps_right else b
    added = call.read(given.bias) if given.bias else None
    if given.left_scale and (given.is_micro or given.is_by_block):
        sums = _grouped_sums(call, given, given.left_scale, a, b, groups)
        return call.write(out, sums if added is None else sums + added, made=_launch(call, stored, a))
    if left.dtype is DType.INT8:
        sums = scaling.integer_sums(lambda dtype: matmul(a.to(dtype), b.to(dtype)), a.shape[-1])
    else:
        sums = matmul(a.to(DType.FLOAT), b.to(DType.FLOAT))
    by_row = call.read(given.left_scale).unsqueezed(1) if given.left_scale else None
    by_column, made = call.read(given.right_scale), _launch(call, stored, a)
    return call.write(out, scaling.dequantised(sums, out.dtype, by_column, by_row, added), made=made)


def _require_kernel(call: Composer, given: Arguments, stored: Arguments) -> None:
    """CANN does not notice where the launch fails, so these are no refusals of phase 1."""
    chip, out = call.chip, given.out
    if given.left.dtype.bits != 8 or given.right.dtype.bits != 8:
        raise unsupported(f"operands of {log_name(given.left.dtype)} and {log_name(given.right.dtype)}")
    if given.is_by_block and given.are(DType.INT8):
        raise unsupported("INT8 operands with scales by block")
    if not chip.is_950 and (given.group_size or (given.right_offset and out.dtype is not DType.INT8)):
        raise unsupported(f"a groupSize, or an x2Offset with an out of {log_name(out.dtype)}, on {chip.name}")
    if fault := scaled_checks.long_rows(call, stored):
        raise undefined(fault)
    if chip.is_before_a2 and out.dtype in (DType.BF16, DType.INT32):
        raise undefined(f"{chip.name} has no kernel for an out of {log_name(out.dtype)}")
    scale = given.right_scale
    if not (given.is_micro or given.is_by_block) and (
        scale.rank > 1 or (given.left_scale and scaling.is_packed(scale))
    ):
        raise undefined(f"x2Scale is {log_name(scale.dtype)} of shape {list(scale.shape)}, which no kernel takes here")


def _launch(call: Composer, stored: Arguments, left: Value) -> Interim:
    """The 310P takes `x1` untransposed, and has some kernels that read it, and give their result, in blocks."""
    is_tall = stored.left_shape[min(stored.left.rank - 2, 1)] >= _FEWEST_ROWS_IN_BLOCKS
    in_blocks = call.chip.is_before_a2 and (stored.left_scale or (is_tall and stored.bias and stored.swaps_right))
    if call.chip.is_before_a2 and stored.swaps_left:
        left = call.record_move("Transpose", left)
    if in_blocks:
        call.record_move("TransData", left, strips_shape(stored.left_shape, DType.INT8))
    call.launch(_STEP, stored.left.dtype)
    shape, dtype = product_shape(stored.left_shape, stored.right_shape), stored.out.dtype
    made = call.record_result(dtype, strips_shape(shape, dtype) if in_blocks else shape)
    return call.record_move("TransData", made, shape) if in_blocks else made


def _grouped_sums(call: Composer, given: Arguments, left_scale: Operand, a: Array, b: Array, groups: Groups) -> Array:
    a, b = a.to(DType.FLOAT), b.to(DType.FLOAT).moved(-1, -2)  # both have the summed axis last
    first = _read_scales(call, left_scale, given.left, given.swaps_left, a.shape)
    second = _read_scales(call, given.right_scale, given.right, not given.swaps_right, b.shape)
    a, b = _scaled(a, first, left_scale, groups[0], groups[2]), _scaled(b, second, given.right_scale, *groups[1:])
    return matmul(a, b.moved(-1, -2))


def _read_scales(call: Composer, scale: Operand, x: Operand, is_swapped: bool, shape: Shape) -> Array:
    """By row and group. A card finds their order in memory from that of `x`, whose values have `shape`."""
    is_micro = scale.dtype is DType.FLOAT8_E8M0
    spec, values = scale.spec, call.view(scale)
    if is_micro:
        spec = spec._replace(shape=spec.shape[:-1], strides=tuple(stride // 2 for stride in spec.strides[:-1]))
        values = scaling.powers_of_two(values)
    if is_micro and 1 in spec.shape[-2:]:
        is_swapped = spec.shape[-2] != shape[-2]
    elif is_transposed(spec) != is_transposed(x.spec) and x.shape[-2:] != (1, 1):
        is_swapped = not is_swapped
        if 1 not in spec.shape[-2:]:
            call.depart(
                f"only one of {x.name} and {scale.name} is transposed in memory, but a card takes them to agree"
            )
    values = values.moved(x.rank - 1, x.rank - 2) if is_swapped else values
    if not is_micro:
        return values
    return values.reshape((*values.shape[:-2], 2 * values.shape[-2]))


def _scaled(values: Array, scales: Array, scale: Operand, rows: int, depth: int) -> Array:
    *batch, height, width = values.shape
    groups = 2 * -(-width // (2 * depth)) if depth == MICRO_GROUP else -(-width // depth)
    if scales.shape != (*batch, -(-height // rows), groups):
        raise undefined(f"{scale.name} has shape {list(scale.shape)}, which does not match its operand's groups")
    return (values * scaling.spread(scaling.spread(scales, -2, height, rows), -1, width, depth)).stored()
