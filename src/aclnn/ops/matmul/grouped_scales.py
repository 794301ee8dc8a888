"""What the grouped products ask of their dtypes, and of the biases and scales that go with each pair of them."""

from aclnn.ops import Composer, Operand, checks, invalid, kernel_refused, unsupported
from aclnn.ops.matmul.grouped_arguments import (
    BY_DEPTH,
    BY_ROWS,
    SPARSE,
    Arguments,
    Operands,
    is_turned,
    lies_transposed,
)
from aclnn.ops.matmul.layouts import is_transposed
from aclnn.ops.quant.scaling import BLOCK, BYTE_FLOATS, MICRO_GROUP, PACKED, Rules, is_packed, require_rules
from aclnn.ops.terms import FP8, HALVES, ByChip, DType, Family, Shape, Spec, dtypes, log_name

OPERANDS = ByChip("FLOAT FLOAT16 BF16 INT8 INT4 INT32", on_950=f"{FP8} FLOAT4_E2M1 FLOAT4_E1M2")
FLOATS = dtypes("FLOAT FLOAT16 BF16")

_ON_A2: Rules = {"FLOAT16": ("FLOAT", "INT32 BF16"), "BF16": ("BF16", "INT32 BF16")}
_ON_950: Rules = {"FLOAT16": ("FLOAT", "INT32 FLOAT16 FLOAT"), "BF16": ("FLOAT BF16", "INT32 BF16 FLOAT")}


def check_pair(call: Composer, given: Arguments) -> None:
    x, weight = given.x[0], given.weight[0]
    left, right = x.dtype, weight.dtype
    checks.require_supported(call, OPERANDS, x, weight)
    if call.chip.family is Family.ASCEND310P:
        checks.require_supported(call, ByChip("FLOAT16"), x, weight, *given.bias)
    if call.chip.is_950:
        if 4 in (left.bits, right.bits):
            raise unsupported("4-bit operands")
        if right.bits == 8 and (left in HALVES or not given.version):
            raise unsupported("on the 950, a weight that is quantised alone or in the first version of this operator")
        is_mixed = {left, right} <= BYTE_FLOATS
    else:
        is_mixed = (left in HALVES and right is DType.INT8) or (left in HALVES | {DType.INT8} and right is DType.INT4)
    if not is_mixed:
        checks.require_same_dtype(weight, x.name, left)


def check(call: Composer, given: Arguments) -> None:
    """After the shapes of the operands have passed."""
    left, right = given.x[0].dtype, given.weight[0].dtype
    _require_absent(given, given.unused)
    _require_columns(given, given.bias)
    if left in FLOATS:
        _require_absent(given, given.scale, given.offset, given.row_scale)
        if given.activation:
            raise invalid(f"actType is {given.activation}, but must be 0 with an x of {log_name(left)}")
        if left is right:
            _require_absent(given, given.weight_scale, given.weight_offset)
        else:
            _check_weight_alone(call, given)
    elif call.chip.is_950:
        _check_bytes_on_950(call, given)
    elif left is DType.INT4:
        _check_nibbles(call, given)
    elif right is DType.INT4:
        _check_offset_nibbles(call, given)
    else:
        _check_bytes(call, given)


def check_plain_sums(given: Arguments) -> None:
    """For an out of INT32, the host's checks leave all this to the kernel's shape inference."""
    by_row = given.row_scale[0] if given.row_scale and not given.row_scale[0].is_empty else None
    others = given.offset, given.weight_scale, given.weight_offset
    if given.group_type == BY_DEPTH:
        raise kernel_refused("groupType is 2, which does not take operands of DT_INT8")
    for listed in (listed for listed in others if len(listed) > 1 or (listed and listed[0].rank)):
        raise kernel_refused(f"{listed[0].name} is given, but must be null with operands of DT_INT8")
    if by_row and (by_row.shape != given.x[0].shape[:1] or len(given.x) > 1):
        raise kernel_refused(f"{by_row.name} has shape {list(by_row.shape)}, but needs a value for each row of one x")


def _require_absent(given: Arguments, *lists: Operands) -> None:
    for listed in filter(None, lists):
        pair = " and ".join(log_name(each[0].dtype) for each in (given.x, given.weight))
        raise invalid(f"{listed[0].name} is given, but must be null with operands of {pair}")


def _require_columns(given: Arguments, listed: Operands, *, may_be_grouped: bool = False) -> None:
    """A value for each column of each group's weight; or for each of several equal runs of its rows too."""
    if listed and (given.group_type == BY_DEPTH or len(listed) != len(given.weight)):
        name = listed[0].name.removesuffix("[0]")
        raise invalid(f"{name} must have a tensor for each weight, and be null with groupType 2")
    front = (given.group_count,) * given.is_stacked
    for each, weight in zip(listed, given.weight, strict=False):
        runs = each.shape[len(front) : -1][:1] if may_be_grouped else ()
        checks.require_shape(each, (*front, *runs, weight.shape[-1]))
        if runs and (not runs[0] or weight.shape[-2] % runs[0]):
            raise invalid(f"{each.name} has {runs[0]} runs, which do not divide the rows of {weight.name}")


def _require_row_scale(call: Composer, given: Arguments) -> None:
    if given.row_scale:
        if len(given.x) + len(given.out) + len(given.row_scale) > 3:
            raise invalid("perTokenScaleOptional, x and out must each have one tensor")
        checks.require_supported(call, ByChip("FLOAT"), *given.row_scale)
        checks.require_shape(given.row_scale[0], given.x[0].shape[:1])


def _check_weight_alone(call: Composer, given: Arguments) -> None:
    x, weight, scales = given.x[0], given.weight[0], (*given.weight_scale, *given.weight_offset)
    if not (given.weight_scale and given.weight_offset):
        raise invalid(f"{weight.name} is quantised alone, so it needs antiquantScaleOptional and its offsets")
    checks.require_one_dtype(call, OPERANDS, *given.x, *given.out, *scales)
    checks.require_one_dtype(call, OPERANDS, *given.weight)
    checks.require_supported(call, ByChip("FLOAT" if x.dtype is DType.BF16 else "FLOAT16"), *given.bias)
    for listed in (given.weight_scale, given.weight_offset):
        _require_columns(given, listed, may_be_grouped=weight.dtype is DType.INT4)
    lengths = [
        of.shape[-2] // each.shape[-2] if each.rank == of.rank else None
        for each, of in zip(scales, [*given.weight] * 2, strict=True)
    ]
    if any(length != lengths[0] for length in lengths) or (lies_transposed(weight) and (lengths[0] or 0) % 2):
        raise invalid("the scales and offsets must all span as many rows, an even number for a transposed weight")


def _check_nibbles(call: Composer, given: Arguments) -> None:
    if not (given.scale and given.out[0].dtype in HALVES):
        raise invalid("4-bit operands need scaleOptional, and an out of DT_FLOAT16 or DT_BFLOAT16")
    if not (given.is_single and given.group_type == BY_ROWS) or given.list_type == SPARSE:
        raise invalid("4-bit operands need groupType 0, groupListType 0 or 1, and one tensor in each list")
    scale, depth = given.scale[0], given.x[0].shape[1]
    _require_absent(given, given.bias, given.offset, given.weight_scale, given.weight_offset)
    _require_row_scale(call, given)
    checks.require_supported(call, ByChip(PACKED), scale)
    checks.require_rank(scale, 2, 3)
    if scale.shape[-1] % 8 or any(not runs or depth % (2 * runs) for runs in scale.shape[1:-1]):
        needed = "a multiple of 8 columns, and runs of one even length"
        raise invalid(f"{scale.name} has shape {list(scale.shape)}, but 4-bit operands need {needed}")


def _check_offset_nibbles(call: Composer, given: Arguments) -> None:
    """INT8 times INT4 is checked only if it has an offset for each column."""
    weight = given.weight[0]
    count, columns = weight.shape[0], weight.shape[-1]
    if weight.rank != 3 or not given.offset or given.offset[0].shape != (count, 1, columns):
        return
    if not (given.bias and given.scale and given.row_scale):
        raise invalid("offsetOptional needs biasOptional, scaleOptional and perTokenScaleOptional with it")
    _require_absent(given, given.weight_scale, given.weight_offset)
    for each, takes, shape in (
        (given.out[0], "FLOAT16", given.out[0].shape),
        (given.offset[0], "FLOAT", (count, 1, columns)),
        (given.bias[0], "FLOAT", (count, columns)),
        (given.scale[0], PACKED, (count, 1, columns)),
        (given.row_scale[0], "FLOAT", (given.x[0].shape[0], 1)),
    ):
        checks.require_supported(call, ByChip(takes), each)
        checks.require_shape(each, shape)


def _check_bytes(call: Composer, given: Arguments) -> None:
    out = given.out[0]
    checks.require_one_dtype(call, ByChip("INT8 INT32 FLOAT16 BF16"), *given.out)
    if given.bias:
        checks.require_one_dtype(call, ByChip("INT32 BF16"), *given.bias)
    if out.dtype is DType.INT32:
        return
    if not given.scale:
        raise invalid(f"scaleOptional is null, but an out of {log_name(out.dtype)} needs it")
    _require_absent(given, given.offset, given.weight_scale, given.weight_offset)
    _require_row_scale(call, given)
    for each in given.scale:
        require_rules(call, _ON_A2 if given.row_scale else {**_ON_A2, "INT8": (PACKED, "")}, out, each, None)
    _require_columns(given, given.scale)


def _check_bytes_on_950(call: Composer, given: Arguments) -> None:
    left, out = given.x[0], given.out[0]
    scale, by_row, bias = (next(iter(listed), None) for listed in (given.scale, given.row_scale, given.bias))
    _require_absent(given, given.offset, given.weight_scale, given.weight_offset)
    if not given.is_single:
        raise invalid("x, weight and out must each have one tensor with these operands and scales")
    if left.dtype is DType.INT8 and given.group_type == BY_DEPTH:
        raise invalid("groupType is 2, which does not take operands of DT_INT8")
    if given.group_type != BY_ROWS:
        raise unsupported("on the 950, quantised operands with another groupType than 0")
    if (len(given.scale) != 1 and (given.scale or out.dtype is not DType.INT32)) or len(given.row_scale) > 1:
        raise invalid("scaleOptional must have one tensor, and perTokenScaleOptional at most one")
    is_micro = scale is not None and scale.dtype is DType.FLOAT8_E8M0 and left.dtype in BYTE_FLOATS
    require_rules(call, _rules_on_950(given, is_micro), out, scale, bias)
    if scale is None or out.dtype is DType.INT32:
        return
    if is_micro and not by_row:
        raise invalid("perTokenScaleOptional is null, but scales of DT_FLOAT8_E8M0 need it")
    checks.require_supported(call, ByChip("FLOAT8_E8M0" if is_micro else "FLOAT"), *given.row_scale)
    (rows, depth), columns, count = left.shape, out.shape[1], given.group_count
    by_rows: list[Shape] = [(rows,)] + [(count,), (count, 1)] * (left.dtype is not DType.INT8)
    by_columns: list[Shape] = [(count, columns)] + [(count,), (count, 1)] * (out.dtype is not DType.INT8)
    if is_micro:
        pairs = -(-depth // (2 * MICRO_GROUP))
        by_rows, by_columns = [(rows, pairs, 2)], [(count, pairs, columns, 2)]
    elif given.is_by_block and left.dtype is not DType.INT8:
        blocks = -(-depth // BLOCK)
        by_rows, by_columns = [(rows, blocks)], [(count, blocks, -(-columns // BLOCK))]
    for each, shapes, x in ((scale, by_columns, given.weight[0]), (by_row, by_rows, left)):
        if each and each.shape not in shapes:
            checks.require_shape(each, shapes[0])
        if each and (is_micro or given.is_by_block) and not _lies_as(each.spec, x, is_micro):
            raise invalid(f"only one of {x.name} and {each.name} is transposed in memory")


def _lies_as(scale: Spec, x: Operand, is_paired: bool) -> bool:
    if is_paired:
        scale = scale._replace(shape=scale.shape[:-1], strides=tuple(stride // 2 for stride in scale.strides[:-1]))
    return 1 in scale.shape[-2:] or is_transposed(scale) == is_turned(x)


def _rules_on_950(given: Arguments, is_micro: bool) -> Rules:
    is_plainly_packed = bool(given.scale) and is_packed(given.scale[0]) and not given.row_scale
    if given.x[0].dtype is not DType.INT8:
        for bias in given.bias:
            raise invalid(f"{bias.name} is given, but 8-bit floats take no bias")
        scales = "FLOAT8_E8M0" if is_micro else PACKED if is_plainly_packed else "FLOAT"
        return dict.fromkeys(("FLOAT", "FLOAT16", "BF16"), (scales, ""))
    rules = {name: (PACKED, biases) for name, (_, biases) in _ON_950.items()} if is_plainly_packed else _ON_950
    return {**rules, **dict.fromkeys([] if given.row_scale else ["INT8", "INT32"], (PACKED, "INT32"))}
