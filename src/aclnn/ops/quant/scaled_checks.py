"""What CANN's host code asks of the quantised products. `given` describes the arguments as they are stored."""

from aclnn.ops import AclnnError, Composer, Operand, Status, checks, invalid
from aclnn.ops.matmul.layouts import is_blocked, swapped
from aclnn.ops.quant.scaled_arguments import Arguments, Groups, product_shape
from aclnn.ops.quant.scaling import BLOCK, MICRO_GROUP, PACKED, Rules, is_packed, require_rules
from aclnn.ops.rules import require_absent
from aclnn.ops.terms import FLOAT_ALONE, FP8, HALF_FLOATS, ByChip, DType, Family, Format, Shape
from aclnn.ops.training import present

OPERANDS = ByChip("", on_310p="INT8", from_a2="INT8 INT4 INT32", on_950=f"{FP8} FLOAT4_E2M1")
LONGEST_ROW = 65535  # before the 950
INTEGER_GROUP = 256  # of a 4-bit x2
_LONGEST_MIXED_SUM = 29576  # of INT8 and INT4

_FLOATS = ByChip("FLOAT FLOAT16 BF16")
_BY_ROW: Rules = {"FLOAT16": ("FLOAT", "INT32 FLOAT16 FLOAT"), "BF16": ("FLOAT BF16", "INT32 BF16 FLOAT")}
_FROM_PACKED: Rules = dict.fromkeys(("INT8", "FLOAT16"), (PACKED, "INT32"))
_BY_COLUMN: Rules = {**_FROM_PACKED, "BF16": _BY_ROW["BF16"], "INT32": ("FLOAT BF16", "INT32")}
_HALVES_FROM_PACKED: Rules = dict.fromkeys(("FLOAT16", "BF16"), (PACKED, "INT32"))


def lacks(call: Composer, what: str = "this operator") -> AclnnError:
    return AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"{call.chip.name} does not have {what}")


def require_matrices(given: Arguments) -> None:
    for x in (given.left, given.right, given.out):
        checks.require_rank(x, *range(2, 7))


def inferred_groups(given: Arguments) -> Groups:
    """Each 0 in `groupSize` becomes the ratio of an operand's size to its scale's."""
    if not (given.left_scale and given.have_matrix_scales):
        return given.groups
    left, right = given.left_shape, given.right_shape
    first = _scale_shape(given, given.left_scale, given.swaps_left, left[-2])
    second = _scale_shape(given, given.right_scale, not given.swaps_right, right[-1])
    sizes, counts = (left[-2], right[-1], left[-1]), (first[-2], second[-2], first[-1] * (1 + given.is_micro))
    if any(
        not count or (size % count and not group)
        for group, size, count in zip(given.groups, sizes, counts, strict=True)
    ):
        raise invalid(f"the scales have {list(counts)} groups for the sizes {list(sizes)}, which needs a groupSize")
    rows, columns, depth = (
        group or size // count for group, size, count in zip(given.groups, sizes, counts, strict=True)
    )
    return rows, columns, depth


def _scale_shape(given: Arguments, scale: Operand, is_swapped: bool, rows: int) -> Shape:
    """With the summed axis last, and without the pairs. A single row or column of pairs may lie either way."""
    if given.is_micro:
        checks.require_rank(scale, *range(3, 8))
    shape = scale.shape[:-1] if given.is_micro else scale.shape
    if given.is_micro and 1 in shape[-2:] and rows in shape[-2:]:
        is_swapped = shape[-2] != rows
    return swapped(shape) if is_swapped else shape


def check_product(call: Composer, given: Arguments, groups: Groups, *, takes_blocked_int4: bool = False) -> None:
    """For QuantMatmulV5 on every chip, and for the other versions on the 950."""
    if not OPERANDS[call.chip]:
        raise lacks(call)
    _require_one_kind(call, given)
    if given.are(DType.INT4) and is_blocked(given.right) and not takes_blocked_int4:
        raise invalid("the operands are DT_INT4, which here does not go with FRACTAL_NZ")
    if given.left.dtype in (DType.INT8, DType.INT4):
        _check_integers(call, given)
    else:
        _check_floats(call, given)
    if has_offsets_by_group(given, groups):
        if call.chip.is_950 and groups[2] != INTEGER_GROUP:
            raise invalid(f"groupSize gives groups of {groups[2]}, but with these offsets must give {INTEGER_GROUP}")
    elif given.left_scale and (given.is_micro or given.is_by_block):
        _check_grouped_scales(call, given, given.left_scale, groups)
    else:
        if any(groups) and call.chip.is_950:
            raise invalid(f"groupSize is {given.group_size}, but must be 0 for scales that are vectors")
        checks.require_rank(given.right_scale, 1)
        _check_vectors(given)
        if is_blocked(given.right) and 1 in given.right.shape[-2:]:
            raise invalid(
                f"x2 has shape {list(given.right.shape)}, but in FRACTAL_NZ needs more than one row and column"
            )
    _check_shapes(call, given)
    if call.chip.is_before_a2:
        checks.require_format(given.right, Format.FRACTAL_NZ)


def check_older_product(call: Composer, given: Arguments) -> None:
    """For the versions but V5, before the 950."""
    is_mixed = given.are(DType.INT8, DType.INT4) and given.left_scale and given.right_scale.dtype is DType.UINT64
    if not is_mixed:
        _require_one_kind(call, given)
    rules = _integer_rules(call, given)
    if given.left_scale and not call.chip.is_before_a2:
        rules = {
            out: (f"{scale} UINT64" if is_mixed or out == "FLOAT16" else scale, bias)
            for out, (scale, bias) in rules.items()
        }
    elif call.chip.is_before_a2 and not given.left_scale:
        rules = _FROM_PACKED
    elif given.are(DType.INT4):
        rules = {"FLOAT16": rules["FLOAT16"]}
    require_rules(call, rules, given.out, given.right_scale, given.bias)
    checks.require_supported(call, FLOAT_ALONE, *present(given.left_scale, given.right_offset))
    if given.out.dtype is not DType.INT8:
        require_absent("unless out is DT_INT8", given.right_offset)
    if fault := long_rows(call, given):
        raise invalid(fault)
    if is_mixed:
        _require_short_sums(given)
    _check_vectors(given)
    _check_shapes(call, given)


def long_rows(call: Composer, given: Arguments) -> str:
    """What is wrong with them, if anything is."""
    longest = max(given.left.shape[-1], given.right.shape[-1])
    is_free = given.are(DType.INT8) and given.left_scale and not is_packed(given.right_scale)
    if longest <= LONGEST_ROW or call.chip.is_950 or (is_free and not call.chip.is_before_a2):
        return ""
    return f"an operand has rows of {longest} elements, but {call.chip.name} takes at most {LONGEST_ROW}"


def _require_one_kind(call: Composer, given: Arguments) -> None:
    checks.require_supported(call, OPERANDS, given.left, given.right)
    if not given.are_byte_floats:
        checks.require_same_dtype(given.right, given.left.name, given.left.dtype)


def _integer_rules(call: Composer, given: Arguments) -> Rules:
    if given.left_scale:
        return {"FLOAT16": ("FLOAT", "INT32")} if call.chip.is_before_a2 else _BY_ROW
    if given.are(DType.INT8) and not call.chip.is_950:
        return _BY_COLUMN
    if not call.chip.is_950 or (given.out.dtype is DType.BF16 and is_packed(given.right_scale)):
        return _HALVES_FROM_PACKED
    return {out: rule for out, rule in _BY_COLUMN.items() if out != "INT32" or given.are(DType.INT8)}


def _check_integers(call: Composer, given: Arguments) -> None:
    chip, out, offset = call.chip, given.out, given.right_offset
    checks.require_supported(call, FLOAT_ALONE, *present(given.left_scale))
    if chip.is_950 and given.are(DType.INT4) and given.left_scale and offset:
        require_rules(call, dict.fromkeys(("FLOAT16", "BF16"), ("FLOAT", "FLOAT16")), out, given.right_scale, offset)
        return _require_flags(given, swaps_right=True)
    require_rules(call, _integer_rules(call, given), out, given.right_scale, given.bias)
    if out.dtype is DType.INT8:
        checks.require_supported(call, FLOAT_ALONE, *present(offset))
    elif chip.is_950 or (
        chip.is_before_a2 if given.left_scale else given.are(DType.INT8) and out.dtype is not DType.INT32
    ):
        require_absent("unless out is DT_INT8", offset)
    if given.group_size and out.dtype is DType.BF16 and given.are(DType.INT8) and not (chip.is_950 or given.left_scale):
        checks.require_same_dtype(given.right_scale, "out beside a groupSize", out.dtype)
    return None


def _check_floats(call: Composer, given: Arguments) -> None:
    if is_blocked(given.right) and DType.FLOAT8_E5M2 in (given.left.dtype, given.right.dtype):
        raise invalid("an operand is DT_FLOAT8_E5M2, which does not go with FRACTAL_NZ")
    checks.require_supported(call, _FLOATS, given.out)
    checks.require_supported(call, FLOAT_ALONE, *present(given.bias))
    if not given.are_byte_floats:
        checks.require_supported(call, ByChip("FLOAT8_E8M0"), *present(given.left_scale, given.right_scale))
    if not given.left_scale:
        checks.require_supported(call, ByChip(PACKED), given.right_scale)
    elif not given.is_micro or given.are(DType.HIFLOAT8):
        checks.require_supported(call, FLOAT_ALONE, given.left_scale, given.right_scale)
    if is_blocked(given.right) and (given.have_scales(DType.FLOAT) or not given.are_byte_floats):
        _require_flags(given)
    require_absent("with these operands and scales", given.right_offset, given.bias if given.is_by_block else None)
    rows = given.left.shape[-1], given.right.shape[-1]
    if not given.are_byte_floats and (rows[0] % 2 or rows[1] % 2 or given.left_shape[-1] <= 2):
        raise invalid(f"the operands have rows of {list(rows)}, but 4-bit ones need even rows, and a depth above 2")


def _require_flags(given: Arguments, *, swaps_right: bool | None = None) -> None:
    if given.swaps_left:
        raise invalid("x1 is transposed, which does not go with these operands and scales")
    if swaps_right is not None and given.swaps_right != swaps_right:
        raise invalid(f"x2 must {'' if swaps_right else 'not '}be transposed with these operands and scales")


def has_offsets_by_group(given: Arguments, groups: Groups) -> bool:
    offset, (rows, _), (depth, columns) = given.right_offset, given.left_shape[-2:], given.right_shape[-2:]
    if not (offset and given.left_scale and given.are(DType.INT4) and given.have_scales(DType.FLOAT) and groups[2]):
        return False
    shapes = given.left_scale.shape[:2], given.right_scale.shape, offset.shape
    is_aligned = offset.dtype is DType.FLOAT16 and not (given.bias or depth % 1024 or columns % 256)
    return is_aligned and shapes == ((rows, 1), *[(-(-depth // groups[2]), columns)] * 2)


def _check_grouped_scales(call: Composer, given: Arguments, left_scale: Operand, groups: Groups) -> None:
    taken = [(1, 1, MICRO_GROUP)] if given.is_micro else [(1, BLOCK, BLOCK), (BLOCK,) * 3]
    if call.chip.is_950 and groups not in taken:
        wanted = " or ".join(str(list(each)) for each in taken)
        raise invalid(f"groupSize and the scales give the group sizes {list(groups)}, but they must be {wanted}")
    heights, depth = ((1, 1), 2 * MICRO_GROUP) if given.is_micro else ((max(groups[0], 1), BLOCK), BLOCK)
    scales = (left_scale, given.swaps_left), (given.right_scale, not given.swaps_right)
    for (scale, is_swapped), shape, height in zip(
        scales, (given.left_shape, swapped(given.right_shape)), heights, strict=True
    ):
        checks.require_rank(scale, len(shape) + given.is_micro)
        wanted_shape = (*shape[:-2], -(-shape[-2] // height), -(-shape[-1] // depth))
        actual = _scale_shape(given, scale, is_swapped, shape[-2])
        is_line = given.is_micro and any({*actual[-2:]} == {1, size} for size in wanted_shape[-2:])  # it is let through
        if actual[:-2] != wanted_shape[:-2] or not (is_line or actual == wanted_shape):
            raise invalid(f"{scale.name} has shape {list(scale.shape)}, which does not match its operand's groups")
        if given.is_micro:
            checks.require_shape(scale, (*scale.shape[:-1], 2))


def _check_vectors(given: Arguments) -> None:
    rows, columns, scale = given.left_shape[-2], given.right_shape[-1], given.right_scale
    if given.left_scale and (given.left_scale.shape != (1,) or given.left.dtype is DType.INT8):
        checks.require_shape(given.left_scale, (rows,))
    if scale.shape[0] != 1:
        checks.require_shape(scale, (columns, *scale.shape[1:]))
    if given.right_offset and given.right_offset.shape != (1,):
        checks.require_shape(given.right_offset, (columns,))


def _check_shapes(call: Composer, given: Arguments) -> None:
    left, right, bias, out = given.left, given.right, given.bias, given.out
    if right.dtype is DType.INT4:
        _require_flags(given)
        checks.require_rank(right, 2)
        if left.shape[-1] % 2 or right.shape[-1] % 2 or (bias and bias.rank != 1):
            raise invalid("DT_INT4 operands need rows of an even length, and a bias with one axis")
    shape = product_shape(given.left_shape, given.right_shape)
    if bias and (len(shape) != 3 or bias.shape != (shape[0], 1, shape[2])):
        checks.require_shape(bias, shape[-1:])
    if len(shape) != 2 or out.shape != (shape[0], 1, shape[1]):
        checks.require_shape(out, shape)
    takes_blocks = call.chip.family is Family.ASCEND310P and given.left_scale
    for each in present(None if takes_blocks else left, given.left_scale, given.right_scale, bias):
        if is_blocked(each):  # any other label becomes ND
            raise invalid(f"{each.name} has format FRACTAL_NZ, but must have ND")
    if given.right_offset:
        checks.require_format(given.right_offset, Format.ND)
    if left.is_empty or right.is_empty:
        raise invalid(f"x1 has shape {list(left.shape)} and x2 {list(right.shape)}, but neither may be empty")


def check_mixed_integers(call: Composer, given: Arguments) -> None:
    """INT8 times INT4, which came as INT32, for QuantMatmulV5."""
    scale, first, offset = given.right_scale, given.left_scale, given.out_offset
    _require_flags(given)
    checks.require_rank(scale, 1, 2)
    if given.group_size != (group := INTEGER_GROUP if scale.rank == 2 else 0):
        raise invalid(f"groupSize is {given.group_size}, but must be {group} for an x2Scale of {scale.rank} axes")
    ranks = {2: present(given.left, given.right, given.out, given.bias, given.out_scale), 1: present(offset)}
    for rank, operands in (*ranks.items(), (scale.rank, present(first))):
        for each in operands:
            checks.require_rank(each, rank)
    if not call.chip.is_a2_or_a3:
        raise lacks(call, "products of DT_INT8 and DT_INT4")
    if not (first and offset):
        raise invalid("x1Scale and yOffset are both needed for an x2 of 4 bits")
    require_absent("for an x2 of 4 bits", given.bias, given.out_scale)
    checks.require_supported(call, FLOAT_ALONE, first, offset)
    require_rules(call, _HALVES_FROM_PACKED, given.out, scale, None)
    rows, columns = _mixed_shape(given, group or 2)
    _require_short_sums(given)
    checks.require_plain_format(given.right)
    checks.require_shape(first, (rows, 1)[: first.rank])
    checks.require_shape(scale, (given.left_shape[-1] // group, columns) if group else (columns,))
    checks.require_shape(offset, (columns,))


def _require_short_sums(given: Arguments) -> None:
    if (depth := given.left_shape[-1]) > _LONGEST_MIXED_SUM:
        raise invalid(f"x1 has rows of {depth}, but for an x2 of 4 bits may have at most {_LONGEST_MIXED_SUM}")


def check_mixed_floats(call: Composer, given: Arguments, *, is_older: bool = False) -> None:
    """8-bit floats times FLOAT4_E2M1."""
    scale, first = given.right_scale, given.left_scale
    if given.groups not in ((0, 0, MICRO_GROUP), (1, 1, MICRO_GROUP)):
        raise invalid(f"groupSize gives the group sizes {list(given.groups)}, but must give 0, 0 and {MICRO_GROUP}")
    checks.require_supported(call, ByChip("FLOAT8_E8M0") if first else HALF_FLOATS, *present(first, scale))
    _require_flags(given, swaps_right=bool(first) or not is_blocked(given.right))
    for each in present(given.left, given.right, given.out, given.bias, given.out_scale):
        checks.require_rank(each, 2)
    for each in present(first, scale):
        checks.require_rank(each, 2 + given.is_micro)
    if not call.chip.is_950:
        lack = lacks(call, "products of 8-bit and 4-bit floats")
        raise invalid(lack.reason) if is_older and OPERANDS[call.chip] else lack
    checks.require_one_dtype(call, HALF_FLOATS, given.out, *present(given.bias))
    require_absent("with these operands and scales", given.out_scale if first else given.bias)
    if not (first or (given.out_scale and is_packed(given.out_scale))):
        raise invalid("yScale must be a DT_UINT64 or DT_INT64 tensor where x1Scale is null")
    is_e4m3 = given.left.dtype is DType.FLOAT8_E4M3FN
    rows, columns = _mixed_shape(given, (8 if first else MICRO_GROUP) if is_e4m3 else 2 * MICRO_GROUP)
    groups = -(-given.left_shape[-1] // MICRO_GROUP)
    if (is_older and columns % 8) or (groups == 1 and is_e4m3 and not first):
        needs = "more than one group unless x1Scale is given, and in FRACTAL_NZ a multiple of 8 columns"
        raise invalid(f"x2 is multiplied with the shape {list(given.right_shape)}, but needs {needs}")
    for each in present(given.bias, given.out_scale):
        checks.require_shape(each, (1, columns))
    if first:
        checks.require_shape(first, (rows, -(-groups // 2), 2))
        checks.require_shape(scale, (columns, -(-groups // 2), 2))
    else:
        checks.require_shape(scale, (columns, groups) if given.swaps_right else (groups, columns))


def _mixed_shape(given: Arguments, step: int) -> Shape:
    shape, depth = product_shape(given.left_shape, given.right_shape), given.left_shape[-1]
    if depth % step or not depth or 0 in shape:
        raise invalid(
            f"x1 has shape {list(given.left.shape)}, but for an x2 of 4 bits needs rows of a multiple of {step}"
        )
    checks.require_shape(given.out, shape)
    return shape
