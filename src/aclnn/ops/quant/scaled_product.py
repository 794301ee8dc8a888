"""aclnnQuantMatmulV5, for 8-bit floats."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where
from aclnn.ir.structure import matmul, take
from aclnn.ops import AclnnError, Composer, Core, Operand, Results, Status, Step, checks, invalid, operator, unsupported
from aclnn.ops.matmul.layouts import is_transposed, swapped, without_copy
from aclnn.ops.terms import FP8, ByChip, DType, Family, Format, Shape, broadcast_shapes, dtypes, log_name

_OPERANDS = ByChip("", on_310p="INT8", from_a2="INT8 INT4 INT32", on_950=f"{FP8} FLOAT4_E2M1")
_RESULTS, _FLOAT = ByChip("FLOAT FLOAT16 BF16"), ByChip("FLOAT")
_BYTE_FLOATS = dtypes("FLOAT8_E4M3FN FLOAT8_E5M2")
_BLOCK, _MICRO_GROUP = 128, 32


def _shape_of(x: Operand, is_swapped: bool) -> Shape:
    return swapped(x.shape) if is_swapped else x.shape


def _product_shape(left: Shape, right: Shape) -> Shape:
    batch = broadcast_shapes(left[:-2], right[:-2])
    if batch is None or left[-1] != right[-2]:
        raise invalid(f"x1 and x2 are multiplied with the shapes {list(left)} and {list(right)}, which do not match")
    return (*batch, left[-2], right[-1])


def _results(left: Operand, right: Operand, *others: object) -> Results:
    *_, swaps_left, swaps_right, _ = others
    return [(DType.BF16, _product_shape(_shape_of(left, bool(swaps_left)), _shape_of(right, bool(swaps_right))))]


@operator(
    """QuantMatmulV5(Tensor x1, Tensor x2, Tensor? x1Scale, Tensor x2Scale, Tensor? yScale, Tensor? x1Offset,
    Tensor? x2Offset, Tensor? yOffset, Tensor? bias, bool transposeX1 = false, bool transposeX2 = false,
    int64_t groupSize = 0, out Tensor out)""",
    "nn/quant_matmul_v5",
    {"x1 x2": _OPERANDS, "out": _RESULTS},
    results=_results,
    step=Step("QuantBatchMatmulV3", Core.AICORE),
)
def quant_matmul(
    call: Composer,
    left: Operand,
    right: Operand,
    left_scale: Operand | None,
    right_scale: Operand,
    out_scale: Operand | None,
    left_offset: Operand | None,
    right_offset: Operand | None,
    out_offset: Operand | None,
    bias: Operand | None,
    swaps_left: bool,
    swaps_right: bool,
    group_size: int,
    out: Operand,
) -> None:
    """`(x1 * x1Scale) @ (x2 * x2Scale) + bias`, for 8-bit floats on the 950. Batches broadcast.

    FLOAT scales are vectors, with one element or one for each row of `x1` and column of `x2`. Or they have their
    operands' ranks, and an element for each block of 128 by 128, or in `x1` of 1 by 128; then there is no `bias`.
    FLOAT8_E8M0 scales have an element for each 32 along the summed axis, in pairs along a further last axis. Scales are
    transposed as their operands are, also in memory. `groupSize` has the block's rows, columns and depth from bits 32,
    16 and 0; a 0 is inferred. Integer and 4-bit operands, and a null `x1Scale`, are not implemented.
    """
    if call.chip.is_950:
        checks.require_plain_format(right)
    is_half_width = right.dtype in (DType.INT32, DType.INT4, DType.FLOAT, DType.FLOAT4_E2M1)
    if is_half_width and left.dtype in (DType.INT8, DType.FLOAT8_E4M3FN):
        raise unsupported("an 8-bit x1 with a 4-bit x2")
    for each in (out_scale, left_offset, out_offset):
        if each and not each.is_empty:
            raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"{each.name} must be null or empty for these operands")
    for each in (left, right):
        checks.require_rank(each, *range(2, 7))
    left_shape, right_shape = _shape_of(left, swaps_left), _shape_of(right, swaps_right)
    if call.chip.is_950 and 0 in (left_shape[-2], right_shape[-1]):
        return
    if call.chip.family in (Family.ASCEND310B, Family.ASCEND910):
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"{call.chip.name} does not have this operator")
    checks.require_supported(call, _OPERANDS, left, right)
    if not {left.dtype, right.dtype} <= _BYTE_FLOATS:
        checks.require_same_dtype(right, left.name, left.dtype)
    if left.dtype not in (*_BYTE_FLOATS, DType.HIFLOAT8):
        raise unsupported(f"x1 of {log_name(left.dtype)}")
    checks.require_supported(call, _RESULTS, out)
    if left_scale is None:
        checks.require_supported(call, ByChip("INT64 UINT64"), right_scale)
        raise unsupported("a null x1Scale")
    is_micro = left_scale.dtype is right_scale.dtype is DType.FLOAT8_E8M0 and left.dtype in _BYTE_FLOATS
    checks.require_supported(call, _FLOAT, *([] if is_micro else [left_scale, right_scale]), *filter(None, [bias]))
    is_by_block = not is_micro and min(left_scale.rank, right_scale.rank) > 1
    for each in filter(None, (right_offset, bias if is_by_block else None)):
        raise invalid(f"{each.name} must be null with these operands and scales")
    shape = _product_shape(left_shape, right_shape)
    if bias and (len(shape) != 3 or bias.shape != (shape[0], 1, shape[2])):
        checks.require_shape(bias, shape[-1:])
    if len(shape) != 2 or out.shape != (shape[0], 1, shape[1]):
        checks.require_shape(out, shape)
    for each in filter(None, (left, right, left_scale, right_scale, bias)):
        checks.require_format(each, Format.ND)
    if left.is_empty or right.is_empty:
        raise invalid(f"x1 has shape {list(left.shape)} and x2 {list(right.shape)}, but neither may be empty")

    # Both have the summed axis last.
    a, b = (_read(call, x, is_swapped) for x, is_swapped in ((left, swaps_left), (right, not swaps_right)))
    if is_micro or is_by_block:
        rows, columns, depth = ((group_size >> shift) & 0xFFFF for shift in (32, 16, 0))
        first = _read_scales(call, left_scale, left, swaps_left, a.shape)
        second = _read_scales(call, right_scale, right, not swaps_right, b.shape)
        depth = depth or _inferred(a, first, -1)
        sizes = rows or _inferred(a, first, -2), columns or _inferred(b, second, -2), depth
        if sizes not in ([(1, 1, _MICRO_GROUP)] if is_micro else [(1, _BLOCK, _BLOCK), (_BLOCK,) * 3]):
            wanted = "1, 1 and 32" if is_micro else "1 or 128, 128 and 128"
            raise invalid(f"groupSize and the scales give the group sizes {list(sizes)}, but they must be {wanted}")
        a, b = _scaled(a, first, left_scale, sizes[0], depth), _scaled(b, second, right_scale, sizes[1], depth)
        total = matmul(a, b.moved(-1, -2))
    else:
        if group_size:
            raise invalid(f"groupSize is {group_size}, but must be 0 for scales that are vectors")
        for scale, count in ((left_scale, shape[-2]), (right_scale, shape[-1])):
            if scale.shape != (1,):
                checks.require_shape(scale, (count,))
        total = matmul(a, b.moved(-1, -2)) * call.read(right_scale) * call.read(left_scale).unsqueezed(1)
    call.write(out, total + call.read(bias) if bias else total)


def _read(call: Composer, x: Operand, is_swapped: bool) -> Array:
    values = call.read(without_copy(x))
    return values.moved(-1, -2) if is_swapped else values


def _read_scales(call: Composer, scale: Operand, x: Operand, is_swapped: bool, shape: Shape) -> Array:
    """By row and group. A card finds their order in memory from that of `x`, whose values have `shape`."""
    is_micro = scale.dtype is DType.FLOAT8_E8M0
    checks.require_rank(scale, x.rank + is_micro)
    spec, values = scale.spec, call.view(scale)
    if is_micro:
        spec = spec._replace(shape=spec.shape[:-1], strides=tuple(stride // 2 for stride in spec.strides[:-1]))
        exponents = values.reinterpreted(DType.UINT8).to(DType.INT32)
        bits = where(exponents.equals(0), 1 << 22, where(exponents.equals(255), -1, exponents << 23))
        values = bits.reinterpreted(DType.FLOAT)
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
    groups = 2 * -(-width // (2 * depth)) if depth == _MICRO_GROUP else -(-width // depth)
    if scales.shape != (*batch, -(-height // rows), groups):
        raise invalid(f"{scale.name} has shape {list(scale.shape)}, which does not match its operand's groups")
    by_row = take(scales, -2, iota((height,), 0) / rows) if rows > 1 else scales
    return (values * take(by_row, -1, iota((width,), 0) / depth)).stored()
