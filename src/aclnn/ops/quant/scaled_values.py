"""The kernels of the quantised products: the calls that they take, and what they compute."""

from aclnn.ir.array import Array
from aclnn.level0.composer import Value
from aclnn.ops import Composer, Core, Interim, Operand, Step, undefined
from aclnn.ops.matmul.layouts import is_blocked, is_transposed, is_turned, plain_matrices, strips_shape
from aclnn.ops.matmul.weights import Weight, blocked_weight, quantised_matrices
from aclnn.ops.quant import scaled_checks, scaling
from aclnn.ops.quant.scaled_arguments import Arguments, Groups, product_shape
from aclnn.ops.quant.scaled_checks import INTEGER_GROUP
from aclnn.ops.quant.scaling import BLOCK, MICRO_GROUP
from aclnn.ops.terms import DType, Shape, log_name

_USUAL, _GROUPED = Step("QuantBatchMatmulV3", Core.AICORE), Step("QuantBatchMatmulV4", Core.AICORE)
_FEWEST_ROWS_IN_BLOCKS = 1024  # on the 310P, with a bias


def multiply(call: Composer, given: Arguments, stored: Arguments, groups: Groups) -> None:
    """CANN does not notice where the launch fails, so what a kernel lacks is no refusal of phase 1."""
    if fault := _against_any_kernel(call, stored) or _against_mode(call, stored, groups):
        raise undefined(fault)
    left, weight = operands(call, given, MICRO_GROUP if stored.has_mixed_floats else 0)
    made = _launch(call, stored, left, groups)
    if stored.are(DType.INT8, DType.INT4):
        values = _mixed_integers(call, given, left, weight)
    elif scaled_checks.has_offsets_by_group(stored, groups):
        values = _with_offsets(call, given, left, weight)
    elif given.is_micro or given.is_by_block:
        if given.out_scale and not given.out_scale.is_empty:
            call.depart("the scales are DT_FLOAT8_E8M0, so a card ignores yScale")
        values = by_groups(call, given, left, weight, groups)
    elif stored.has_mixed_floats:
        values = _mixed_floats(call, given, left, weight)
    else:
        if given.right_offset and given.out.dtype is not DType.INT8:
            call.depart("out is not DT_INT8, so a card ignores x2Offset")
        values = by_vectors(call, given, left, weight)
    call.write(given.out, values, made=made)


def operands(call: Composer, given: Arguments, width: int = 0) -> tuple[Array, Weight]:
    if is_blocked(given.left):
        left = plain_matrices(call, given.left)
        left = left.moved(-1, -2) if given.swaps_left else left
    else:
        left = quantised_matrices(call, given.left, given.swaps_left)
    if is_blocked(given.right):
        return left, blocked_weight(call, given.right, given.swaps_right, width)
    return left, Weight.plain(quantised_matrices(call, given.right, given.swaps_right))


def _against_any_kernel(call: Composer, stored: Arguments) -> str:
    chip, out = call.chip, stored.out
    if chip.is_before_a2 and out.dtype in (DType.BF16, DType.INT32):
        return f"{chip.name} has no kernel for an out of {log_name(out.dtype)}"
    return "" if stored.are(DType.INT8, DType.INT4) else scaled_checks.long_rows(call, stored)


def _against_mode(call: Composer, stored: Arguments, groups: Groups) -> str:
    scale, offset, columns = stored.right_scale, stored.right_offset, stored.right_shape[-1]
    if stored.are(DType.INT8, DType.INT4):
        by_column = scale.shape == (columns,) and stored.left.rank == 2
        is_taken = by_column or (stored.group_size == INTEGER_GROUP and not stored.swaps_right)
        if is_taken and stored.out_offset and stored.out_offset.shape == (columns,) and not (stored.bias or offset):
            return ""
        return "a DT_INT4 x2 needs a yOffset, no bias, and scales by column or else to be untransposed"
    if scaled_checks.has_offsets_by_group(stored, groups):
        is_taken = stored.groups[2] == INTEGER_GROUP and stored.swaps_right and stored.left.rank == 2
        is_taken = is_taken and stored.left_scale is not None and stored.left_scale.rank == 2
        return "" if is_taken else f"offsets by group need matrices, a transposed x2 and a groupSize of {INTEGER_GROUP}"
    if stored.is_by_block and stored.are(DType.INT8):
        return _against_integer_blocks(call, stored, groups)
    if offset and offset.dtype is not DType.FLOAT:
        return f"x2Offset is {log_name(offset.dtype)}, which no kernel takes here"
    is_grouped = stored.is_micro or stored.is_by_block or stored.has_mixed_floats
    if not is_grouped and (scale.rank > 1 or (stored.left_scale and scaling.is_packed(scale))):
        return f"x2Scale is {log_name(scale.dtype)} of shape {list(scale.shape)}, which no kernel takes here"
    return ""


def _against_integer_blocks(call: Composer, stored: Arguments, groups: Groups) -> str:
    bias, (depth, columns) = stored.bias, stored.right_shape[-2:]
    has_dtypes = stored.out.dtype is DType.BF16 and (bias.dtype is DType.FLOAT if bias else call.chip.is_950)
    if not has_dtypes or groups != (1, BLOCK, BLOCK) or stored.right_offset:
        return f"DT_INT8 scales by block need groups of 1, {BLOCK} and {BLOCK}, a DT_FLOAT bias and a DT_BFLOAT16 out"
    is_plain = stored.out.rank == 2 and stored.swaps_right and not (stored.swaps_left or is_blocked(stored.right))
    if call.chip.is_950 or (is_plain and stored.groups == groups and not (depth % 512 or columns % 256)):
        return ""
    return (
        f"for scales by block, {call.chip.name} needs a whole groupSize, and plain matrices of which only x2 is "
        "transposed, with a multiple of 256 rows of a multiple of 512"
    )


def _launch(call: Composer, stored: Arguments, left: Value, groups: Groups) -> Interim:
    """The 310P takes `x1` untransposed and `x2` in blocks. Some of its kernels have `x1` and the result in blocks."""
    is_early, swaps_right = call.chip.is_before_a2, stored.swaps_right
    if is_early and stored.swaps_left:
        left = call.record_move("Transpose", left)
    if is_early and not is_blocked(stored.right):
        right: Value = call.view(stored.right.described_as(stored.right.spec.densified()))
        right, swaps_right = right if swaps_right else call.record_move("Transpose", right), True
        call.record_move("TransData", right, strips_shape(stored.right_shape[::-1][:2], DType.INT8))
    is_tall = stored.left_shape[min(stored.left.rank - 2, 1)] >= _FEWEST_ROWS_IN_BLOCKS
    in_blocks = is_early and (stored.left_scale or (is_tall and stored.bias and swaps_right))
    if in_blocks:
        call.record_move("TransData", left, strips_shape(stored.left_shape, DType.INT8))
    is_mixed = stored.left.dtype.bits != stored.right.dtype.bits
    has_integer_groups = stored.is_by_block and stored.are(DType.INT8)
    is_grouped = is_mixed or has_integer_groups or scaled_checks.has_offsets_by_group(stored, groups)
    call.launch(_GROUPED if is_grouped else _USUAL, stored.left.dtype)
    shape, dtype = product_shape(stored.left_shape, stored.right_shape), stored.out.dtype
    made = call.record_result(dtype, strips_shape(shape, dtype) if in_blocks else shape)
    return call.record_move("TransData", made, shape) if in_blocks else made


def sums_of(left: Array, weight: Weight) -> Array:
    """As INT32 for integers, and else as FLOAT."""
    if weight.strips.dtype.format and weight.strips.dtype is not DType.FLOAT:  # FLOAT holds unpacked integers
        return weight.times(left.to(DType.FLOAT))
    return weight.times(left.to(DType.INT32))


def by_vectors(call: Composer, given: Arguments, left: Array, weight: Weight) -> Array:
    sums, bias = sums_of(left, weight), call.read(given.bias) if given.bias else None
    if bias is not None and scaling.is_packed(given.right_scale):
        sums, bias = sums + bias, None
    by_row = call.read(given.left_scale).unsqueezed(1) if given.left_scale else None
    return scaling.dequantised(sums, given.out.dtype, call.read(given.right_scale), by_row, bias)


def _mixed_integers(call: Composer, given: Arguments, left: Array, weight: Weight) -> Array:
    """A card splits each byte into two signed nibbles, which takes 8 off it. `yOffset` is meant to restore that."""
    assert given.left_scale and given.out_offset
    scales, left = scaling.packed_scales(_as_stored(call, given.right_scale)), left.to(DType.FLOAT) - 8
    sums = (
        weight.times(left, Array.__mul__, [scales], INTEGER_GROUP) if scales.rank == 2 else weight.times(left) * scales
    )
    return (sums + call.read(given.out_offset)) * _by_row(call, given.left_scale)


def _with_offsets(call: Composer, given: Arguments, left: Array, weight: Weight) -> Array:
    assert given.left_scale and given.right_offset
    factors = [_as_stored(call, each) for each in (given.right_offset, given.right_scale)]
    sums = weight.times(left.to(DType.FLOAT), lambda x, offset, scale: (x - offset) * scale, factors, INTEGER_GROUP)
    return sums * _by_row(call, given.left_scale)


def _mixed_floats(call: Composer, given: Arguments, left: Array, weight: Weight) -> Array:
    """The scaled weights are rounded to the scale's dtype, and then to that of `x1`."""
    assert given.out_scale
    scale = given.right_scale
    scales = _as_stored(call, scale)
    scales = scales.moved(0, 1) if given.swaps_right != is_turned(given.right.spec) else scales
    sums = weight.times(
        left.to(DType.FLOAT), lambda x, by: (x * by).rounded(scale.dtype).rounded(left.dtype), [scales], MICRO_GROUP
    )
    return sums * scaling.packed_scales(call.read(given.out_scale))


def _by_row(call: Composer, scale: Operand) -> Array:
    return call.read(scale).reshape((scale.size, 1))


def _as_stored(call: Composer, factor: Operand) -> Array:
    return call.read(factor).moved(0, 1) if factor.rank == 2 and is_turned(factor.spec) else call.read(factor)


def by_groups(call: Composer, given: Arguments, left: Array, weight: Weight, groups: Groups) -> Array:
    assert given.left_scale
    rows, columns, depth = max(groups[0], 1), max(groups[1], 1), groups[2]
    across = (*weight.strips.shape[:-3], weight.columns, weight.depth)
    first = _read_scales(call, given.left_scale, given.left, given.swaps_left, left.shape, rows, depth)
    second = _read_scales(call, given.right_scale, given.right, not given.swaps_right, across, columns, depth)
    sums = grouped_sums(left, weight, first, second.moved(-1, -2), depth)
    return sums + call.read(given.bias) if given.bias else sums


def grouped_sums(left: Array, weight: Weight, by_row: Array, by_column: Array, group: int) -> Array:
    """With a scale for each row or column, and each `group` along the summed axis."""
    scaled = (left.to(DType.FLOAT) * scaling.spread(by_row, -1, weight.depth, group)).stored()
    return weight.times(scaled, Array.__mul__, [by_column], group)


def _read_scales(
    call: Composer, scale: Operand, x: Operand, is_swapped: bool, shape: Shape, rows: int, depth: int
) -> Array:
    """By row and group. A card finds their order in memory from that of `x`, whose values have `shape`."""
    is_micro = scale.dtype is DType.FLOAT8_E8M0
    spec, values = scale.spec, call.view(scale)
    if is_micro:
        spec = spec._replace(shape=spec.shape[:-1], strides=tuple(stride // 2 for stride in spec.strides[:-1]))
    if is_micro and 1 in spec.shape[-2:]:
        is_swapped = spec.shape[-2] != shape[-2]
    elif is_transposed(spec) != is_transposed(x.spec) and x.shape[-2:] != (1, 1):
        is_swapped = not is_swapped
        if 1 not in spec.shape[-2:]:
            call.depart(
                f"only one of {x.name} and {scale.name} is transposed in memory, but a card takes them to agree"
            )
    values = values.moved(x.rank - 1, x.rank - 2) if is_swapped else values
    values = unpaired(values) if is_micro else values
    *batch, height, width = shape
    groups = 2 * -(-width // (2 * depth)) if is_micro else -(-width // depth)
    if values.shape != (*batch, -(-height // rows), groups):
        raise undefined(f"{scale.name} has shape {list(scale.shape)}, which does not match its operand's groups")
    return scaling.spread(values, -2, height, rows).stored() if rows > 1 else values


def unpaired(scales: Array) -> Array:
    """FLOAT8_E8M0 scales whose last two axes count pairs and run through one, as FLOAT along one axis."""
    return scaling.powers_of_two(scales.reshape((*scales.shape[:-2], 2 * scales.shape[-2])))
