"""aclnnQuantMatmulV5 and aclnnQuantMatmulWeightNz, for INT8 and 8-bit floats."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.structure import matmul
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Operand,
    Operator,
    Results,
    Status,
    Step,
    checks,
    invalid,
    operator,
    unsupported,
)
from aclnn.ops.matmul.layouts import is_blocked, is_transposed, plain_matrices, strips_shape, swapped
from aclnn.ops.quant import scaling
from aclnn.ops.quant.scaling import BLOCK, BYTE_FLOATS, MICRO_GROUP, PACKED, Rules
from aclnn.ops.terms import FP8, ByChip, Chip, DType, Family, Format, Shape, broadcast_shapes, log_name

_OPERANDS = ByChip("", on_310p="INT8", from_a2="INT8 INT4 INT32", on_950=f"{FP8} FLOAT4_E2M1")
_RESULTS, _FLOAT = ByChip("FLOAT FLOAT16 BF16"), ByChip("FLOAT")
_LONGEST_ROW = 65535  # before the 950

_BY_ROW: Rules = {"FLOAT16": ("FLOAT", "INT32 FLOAT16 FLOAT"), "BF16": ("FLOAT BF16", "INT32 BF16 FLOAT")}
_FROM_PACKED: Rules = dict.fromkeys(("INT8", "FLOAT16"), (PACKED, "INT32"))
_BY_COLUMN: Rules = {**_FROM_PACKED, "BF16": _BY_ROW["BF16"], "INT32": ("FLOAT BF16", "INT32")}


class Arguments(NamedTuple):
    left: Operand
    right: Operand
    left_scale: Operand | None
    right_scale: Operand
    out_scale: Operand | None
    left_offset: Operand | None
    right_offset: Operand | None
    out_offset: Operand | None
    bias: Operand | None
    swaps_left: bool
    swaps_right: bool
    group_size: int
    out: Operand

    @property
    def is_micro(self) -> bool:
        is_marked = self.left_scale and self.left_scale.dtype is self.right_scale.dtype is DType.FLOAT8_E8M0
        return bool(is_marked) and self.left.dtype in BYTE_FLOATS

    @property
    def is_by_block(self) -> bool:
        return not self.is_micro and min(self.left_scale.rank if self.left_scale else 0, self.right_scale.rank) > 1


def _shape_of(x: Operand, is_swapped: bool) -> Shape:
    return swapped(x.shape) if is_swapped else x.shape


def _product_shape(left: Shape, right: Shape) -> Shape:
    batch = broadcast_shapes(left[:-2], right[:-2])
    if batch is None or left[-1] != right[-2]:
        raise invalid(f"x1 and x2 are multiplied with the shapes {list(left)} and {list(right)}, which do not match")
    return (*batch, left[-2], right[-1])


def _results(left: Operand, right: Operand, left_scale: Operand | None, scale: Operand, *others: Any) -> Results:
    *_, swaps_left, swaps_right, _ = others
    is_half = left.dtype is DType.INT8 and (scale.dtype is DType.FLOAT if left_scale else scaling.is_packed(scale))
    shape = _product_shape(_shape_of(left, swaps_left), _shape_of(right, swaps_right))
    return [(DType.FLOAT16 if is_half else DType.BF16, shape)]


def _declared(name: str, source: str) -> Callable[[Callable[..., None]], Operator]:
    return operator(
        f"""{name}(Tensor x1, Tensor x2, Tensor? x1Scale, Tensor x2Scale, Tensor? yScale, Tensor? x1Offset,
        Tensor? x2Offset, Tensor? yOffset, Tensor? bias, bool transposeX1 = false, bool transposeX2 = false,
        int64_t groupSize = 0, out Tensor out)""",
        source,
        {"x1 x2": _OPERANDS, "out": ByChip("INT8 FLOAT16", from_a2="BF16 INT32", on_950="FLOAT")},
        results=_results,
        step=Step("QuantBatchMatmulV3", Core.AICORE),
    )


@_declared("QuantMatmulV5", "nn/quant_matmul_v5")
def quant_matmul(call: Composer, *arguments: Any) -> None:
    """`(x1 * x1Scale) @ (x2 * x2Scale) + bias`, for INT8, and for 8-bit floats on the 950. Batches broadcast.

    Scales are vectors, with one for each row of `x1` and column of `x2`. `x2Scale` may have just one, and so may
    `x1Scale` for floats. An INT32 `bias` is added before the scales, and an INT32 `out` is not scaled. A 64-bit
    `x2Scale` is as `aclnnTransQuantParamV2` packs it; an INT8 `out` gets the offset from there, not from `x2Offset`.

    For floats, FLOAT scales may instead have their operands' ranks, and an element for each block of 128 by 128, or in
    `x1` of 1 by 128; then there is no `bias`. FLOAT8_E8M0 scales have an element for each 32 along the summed axis, in
    pairs along a further last axis. Scales are transposed as their operands are, also in memory. `groupSize` has the
    block's rows, columns and depth from bits 32, 16 and 0; a 0 is inferred.

    Not implemented: 4-bit operands, floats with a null `x1Scale`, and for INT8 scales by block. Before the 950, nor are
    a `groupSize`, an `x2Offset` without an INT8 `out`, or rows of more than 65,535 elements.
    """
    given = Arguments._make(arguments)
    if call.chip.is_950:
        checks.require_plain_format(given.right)
    _require_no_extras(given, Status.ACLNN_ERR_PARAM_NULLPTR)
    _multiply(call, given, needs_blocks=False)


@_declared("QuantMatmulWeightNz", "nn/quant_matmul_weight_nz")
def quant_matmul_weight_nz(call: Composer, *arguments: Any) -> None:
    """`aclnnQuantMatmulV5` with `x2` in FRACTAL_NZ, as `aclnnNpuFormatCast` leaves it.

    Floats are both FLOAT8_E4M3FN or both HIFLOAT8. `groupSize` is not inferred for scales by block. Before the 950, a
    card goes by the size of the storage alone; an `x2` of that size with another format is not implemented.
    """
    given = Arguments._make(arguments)
    right = given.right
    _require_no_extras(given, Status.ACLNN_ERR_PARAM_INVALID)
    if given.group_size and not (given.is_micro or given.is_by_block):
        raise invalid(f"groupSize is {given.group_size}, but must be 0 for scales that are vectors")
    if call.chip.is_950:
        checks.require_format(right, Format.FRACTAL_NZ)
    checks.require_rank(right, *range(2, 7))
    size = math.prod(strips_shape(_shape_of(right, is_transposed(right.spec)), DType.INT8))
    if right.dtype.bits == 8 and math.prod(storage := right.spec.storage_shape) != size:
        raise invalid(f"x2 has the storage shape {list(storage)}, but in FRACTAL_NZ it has {size} elements")
    if not is_blocked(right):
        raise unsupported(f"an x2 in the format {right.spec.format.name}")
    _multiply(call, given, needs_blocks=True)


def _require_no_extras(given: Arguments, status: Status) -> None:
    is_half_width = given.right.dtype in (DType.INT32, DType.INT4, DType.FLOAT, DType.FLOAT4_E2M1)
    if is_half_width and given.left.dtype in (DType.INT8, DType.FLOAT8_E4M3FN):
        raise unsupported("an 8-bit x1 with a 4-bit x2")
    for each in (given.out_scale, given.left_offset, given.out_offset):
        if each and not each.is_empty:
            raise AclnnError(status, f"{each.name} must be null or empty for these operands")


def _multiply(call: Composer, given: Arguments, *, needs_blocks: bool) -> None:
    left, right, bias, out = given.left, given.right, given.bias, given.out
    for each in (left, right):
        checks.require_rank(each, *range(2, 7))
    left_shape, right_shape = _shape_of(left, given.swaps_left), _shape_of(right, given.swaps_right)
    if call.chip.is_950 and (not left_shape[-2] or not (right_shape[-1] or needs_blocks)):
        return
    if call.chip.family in (Family.ASCEND310B, Family.ASCEND910):
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"{call.chip.name} does not have this operator")
    checks.require_supported(call, _OPERANDS, left, right)
    if not {left.dtype, right.dtype} <= BYTE_FLOATS:
        checks.require_same_dtype(right, left.name, left.dtype)
    if left.dtype.bits != 8:
        raise unsupported(f"x1 of {log_name(left.dtype)}")
    is_integral = left.dtype is DType.INT8
    (_check_integers if is_integral else _check_floats)(call, given, needs_blocks)
    shape = _product_shape(left_shape, right_shape)
    if is_blocked(right) and 1 in right.shape[-2:] and (call.chip.is_950 or not needs_blocks):
        raise invalid(f"x2 has shape {list(right.shape)}, but in FRACTAL_NZ needs more than one row and column")
    if bias and (len(shape) != 3 or bias.shape != (shape[0], 1, shape[2])):
        checks.require_shape(bias, shape[-1:])
    if len(shape) != 2 or out.shape != (shape[0], 1, shape[1]):
        checks.require_shape(out, shape)
    for each in filter(None, (left, given.left_scale, given.right_scale, bias)):
        if is_blocked(each):  # any other label becomes ND
            raise invalid(f"{each.name} has format FRACTAL_NZ, but must have ND")
    if left.is_empty or right.is_empty:
        raise invalid(f"x1 has shape {list(left.shape)} and x2 {list(right.shape)}, but neither may be empty")

    a, b = (plain_matrices(call, each) for each in (left, right))
    a, b = a.moved(-1, -2) if given.swaps_left else a, b.moved(-1, -2) if given.swaps_right else b
    added = call.read(bias) if bias else None
    if given.left_scale and (given.is_micro or given.is_by_block):
        sums = _grouped_sums(call, given, given.left_scale, a, b, infers=given.is_micro or not needs_blocks)
        return call.write(out, sums if added is None else sums + added)
    _check_vectors(call.chip, given, shape, needs_blocks)
    if is_integral:
        sums = scaling.integer_sums(lambda dtype: matmul(a.to(dtype), b.to(dtype)), a.shape[-1])
    else:
        sums = matmul(a.to(DType.FLOAT), b.to(DType.FLOAT))
    by_row = call.read(given.left_scale).unsqueezed(1) if given.left_scale else None
    return call.write(out, scaling.dequantised(sums, out.dtype, call.read(given.right_scale), by_row, added))


def _check_integers(call: Composer, given: Arguments, needs_blocks: bool) -> None:
    chip, out, scale, offset = call.chip, given.out, given.right_scale, given.right_offset
    if given.left_scale:
        checks.require_supported(call, _FLOAT, given.left_scale)
        rules = {"FLOAT16": ("FLOAT", "INT32")} if chip.is_before_a2 else _BY_ROW
    elif chip.is_950 and out.dtype is DType.BF16 and scaling.is_packed(scale):
        rules = {"BF16": (PACKED, "INT32")}
    else:
        rules = _FROM_PACKED if chip.is_before_a2 else _BY_COLUMN
    scaling.require_rules(call, rules, out, scale, given.bias)
    is_checked = chip.is_950 or needs_blocks  # by the host's code. Else it is left to the tiling
    if offset and out.dtype is not DType.INT8:
        if is_checked or chip.is_before_a2 or not (given.left_scale or out.dtype is DType.INT32):
            raise invalid(f"x2Offset must be null with an out of {log_name(out.dtype)}")
        raise unsupported(f"an x2Offset with an out of {log_name(out.dtype)}")
    checks.require_supported(call, _FLOAT, *filter(None, [offset]))
    if given.is_by_block and not needs_blocks:
        raise unsupported("INT8 operands with scales by block")
    checks.require_rank(scale, 1)


def _check_floats(call: Composer, given: Arguments, needs_blocks: bool) -> None:
    if needs_blocks and DType.FLOAT8_E5M2 in (given.left.dtype, given.right.dtype):
        raise invalid("an operand is DT_FLOAT8_E5M2, which does not go with FRACTAL_NZ")
    checks.require_supported(call, _RESULTS, given.out)
    if given.left_scale is None:
        checks.require_supported(call, ByChip(PACKED), given.right_scale)
        raise unsupported("a null x1Scale")
    scales = [] if given.is_micro else [given.left_scale, given.right_scale]
    checks.require_supported(call, _FLOAT, *scales, *filter(None, [given.bias]))
    if needs_blocks and scales and given.swaps_left != is_transposed(given.left.spec):
        raise invalid("x1 is transposed, which with FLOAT scales does not go with FRACTAL_NZ")
    for each in filter(None, (given.right_offset, given.bias if given.is_by_block else None)):
        raise invalid(f"{each.name} must be null with these operands and scales")


def _check_vectors(chip: Chip, given: Arguments, shape: Shape, needs_blocks: bool) -> None:
    if given.group_size and chip.is_950:
        raise invalid(f"groupSize is {given.group_size}, but must be 0 for scales that are vectors")
    for each, count in ((given.left_scale, shape[-2]), (given.right_scale, shape[-1]), (given.right_offset, shape[-1])):
        if each and (each.shape != (1,) or (each is given.left_scale and given.left.dtype is DType.INT8)):
            checks.require_shape(each, (count,))
    if chip.is_950:
        return
    longest = max(_shape_of(each, is_transposed(each.spec))[-1] for each in (given.left, given.right))
    is_too_long = longest > _LONGEST_ROW and (chip.is_before_a2 or not given.left_scale)
    if is_too_long and needs_blocks:
        raise invalid(f"an operand has rows of {longest} elements, but {chip.name} takes at most {_LONGEST_ROW}")
    if is_too_long or given.group_size:
        raise unsupported(f"a groupSize, or rows of more than {_LONGEST_ROW} elements, on {chip.name}")


def _grouped_sums(call: Composer, given: Arguments, left_scale: Operand, a: Array, b: Array, *, infers: bool) -> Array:
    a, b = a.to(DType.FLOAT), b.to(DType.FLOAT).moved(-1, -2)  # both have the summed axis last
    sizes = rows, columns, depth = tuple((given.group_size >> shift) & 0xFFFF for shift in (32, 16, 0))
    first = _read_scales(call, left_scale, given.left, given.swaps_left, a.shape)
    second = _read_scales(call, given.right_scale, given.right, not given.swaps_right, b.shape)
    if infers:
        sizes = rows or _inferred(a, first, -2), columns or _inferred(b, second, -2), depth or _inferred(a, first, -1)
    if sizes not in ([(1, 1, MICRO_GROUP)] if given.is_micro else [(1, BLOCK, BLOCK), (BLOCK,) * 3]):
        wanted = "1, 1 and 32" if given.is_micro else "1 or 128, 128 and 128"
        raise invalid(f"groupSize and the scales give the group sizes {list(sizes)}, but they must be {wanted}")
    a, b = _scaled(a, first, left_scale, sizes[0], sizes[2]), _scaled(b, second, given.right_scale, *sizes[1:])
    return matmul(a, b.moved(-1, -2))


def _read_scales(call: Composer, scale: Operand, x: Operand, is_swapped: bool, shape: Shape) -> Array:
    """By row and group. A card finds their order in memory from that of `x`, whose values have `shape`."""
    is_micro = scale.dtype is DType.FLOAT8_E8M0
    checks.require_rank(scale, x.rank + is_micro)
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
    checks.require_shape(scale, (*scale.shape[:-1], 2))
    return values.reshape((*values.shape[:-2], 2 * values.shape[-2]))


def _inferred(values: Array, scales: Array, axis: int) -> int:
    """The size of a group, or 0 where they cannot all have one."""
    size, rest = divmod(values.shape[axis], scales.shape[axis] or 1)
    return 0 if rest else size


def _scaled(values: Array, scales: Array, scale: Operand, rows: int, depth: int) -> Array:
    *batch, height, width = values.shape
    groups = 2 * -(-width // (2 * depth)) if depth == MICRO_GROUP else -(-width // depth)
    if scales.shape != (*batch, -(-height // rows), groups):
        raise invalid(f"{scale.name} has shape {list(scale.shape)}, which does not match its operand's groups")
    return (values * scaling.spread(scaling.spread(scales, -2, height, rows), -1, width, depth)).stored()
