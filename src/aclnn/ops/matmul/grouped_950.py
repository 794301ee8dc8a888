"""What the 950 asks of a grouped product's biases and scales. Its host code is not public, so this is its manual's."""

from aclnn.ops import Composer, Operand, invalid, undefined
from aclnn.ops.experts.tiles import SIZES, SPARSE
from aclnn.ops.matmul import grouped_scales
from aclnn.ops.matmul.grouped_arguments import BY_DEPTH, BY_ROWS, Arguments, Operands, is_turned
from aclnn.ops.matmul.grouped_scales import FLOATS, require_columns, require_no_lists
from aclnn.ops.matmul.grouped_values import has_blocks_along_depth
from aclnn.ops.matmul.layouts import is_transposed
from aclnn.ops.quant.blocks import block_count
from aclnn.ops.quant.scaling import BLOCK, BYTE_FLOATS, MICRO_GROUP, PACKED, Rules, is_packed, require_rules
from aclnn.ops.rules import require_dtypes, require_given, require_shapes
from aclnn.ops.terms import HALVES, DType, Kind, Shape, Spec, log_name

_INTEGER_RULES: Rules = {"FLOAT16": ("FLOAT", "INT32 FLOAT16 FLOAT"), "BF16": ("FLOAT BF16", "INT32 BF16 FLOAT")}
_RUNS_FOR_HALVES, _RUNS_FOR_BYTES, _SPLIT_RUN = (32, 64, 128, 256), (128, 192, 256, 512), 256
_PAIR = 2 * MICRO_GROUP


def check(call: Composer, given: Arguments) -> None:
    left, right = given.x[0].dtype, given.weight[0].dtype
    if (left.bits > right.bits or left in FLOATS) and (given.list_type == SPARSE or given.activation):
        raise invalid("groupListType 2 and an actType need an x and a weight that are both quantised")
    if left is right and (left in FLOATS or left is DType.INT4):
        grouped_scales.check(call, given)
    else:
        require_no_lists(given, given.unused)
        require_columns(given, given.bias)
        (_check_narrower_weight if left.bits > right.bits else _check_quantised)(call, given)
    is_plain = (
        right.bits > 4 or (left in HALVES and right is DType.INT4) or (left.bits == 4 and left.kind is Kind.FLOAT)
    )
    if not (is_plain or given.needs_blocks):
        raise undefined(f"the 950's manual has {log_name(left)} times {log_name(right)} only in the WeightNz form")


def _first(listed: Operands) -> Operand | None:
    return next(iter(listed), None)


def _check_narrower_weight(call: Composer, given: Arguments) -> None:
    x, weight, out = given.x[0], given.weight[0], given.out[0]
    is_apart = x.dtype in HALVES and weight.dtype.kind is Kind.SIGNED and given.group_type not in (BY_ROWS, BY_DEPTH)
    has_lists = x.dtype is DType.FLOAT8_E4M3FN and len(given.x) == 1
    if not (is_apart or (given.group_type == BY_ROWS and (given.is_single or has_lists))):
        raise invalid("these operands need groupType 0, with one tensor in each list")
    biases = "FLOAT" if x.dtype is DType.INT8 else "FLOAT BF16" if x.dtype is DType.BF16 else out.dtype
    outs = x.dtype if x.dtype in HALVES else "FLOAT16 BF16"
    require_dtypes(call, *((each, outs) for each in given.out), *((each, biases) for each in given.bias))
    if x.dtype is DType.INT8 and not given.weight_scale:
        return _check_split(call, given)
    require_given("for a weight that is narrower than x", antiquantScaleOptional=given.weight_scale)
    takes_offsets, takes_rows = x.dtype in HALVES and weight.dtype.kind is Kind.SIGNED, x.dtype not in HALVES
    scales, offsets = () if x.dtype is DType.INT8 else given.scale, () if takes_offsets else given.weight_offset
    require_no_lists(given, given.offset, scales, offsets, () if takes_rows else given.row_scale)
    if weight.dtype.kind is Kind.FLOAT and is_turned(weight) == (x.dtype.bits == 16 and weight.dtype.bits == 4):
        raise invalid(f"with these operands, {weight.name} must {'not ' * is_turned(weight)}be transposed in memory")
    if weight.dtype.kind is Kind.FLOAT and weight.dtype.bits == 4:
        _check_micro_weight(call, given)
    else:
        _check_weight_scales(call, given)


def _check_weight_scales(call: Composer, given: Arguments) -> None:
    x, is_byte = given.x[0], given.x[0].dtype is DType.INT8
    for listed in (given.weight_scale, given.weight_offset):
        require_dtypes(call, *((each, DType.FLOAT16 if is_byte else x.dtype) for each in listed))
        require_columns(given, listed, may_be_grouped=given.weight[0].dtype is DType.INT4)
    require_shapes(*zip(given.weight_offset, (each.shape for each in given.weight_scale), strict=False))
    lengths = _RUNS_FOR_BYTES if is_byte else _RUNS_FOR_HALVES
    for scale, weight in zip(given.weight_scale, given.weight, strict=True):
        length = weight.shape[-2] // scale.shape[-2] if scale.rank == weight.rank else 0
        if (length or is_byte) and length not in lengths:
            raise invalid(f"{scale.name} must have a row for each run of the weight's rows, of one of {list(lengths)}")
    if is_byte:
        require_given("for an x of DT_INT8", scaleOptional=given.scale, perTokenScaleOptional=given.row_scale)
        require_dtypes(call, (given.scale[0], "FLOAT"), (given.row_scale[0], "FLOAT"))
        require_shapes((given.scale[0], (given.group_count, given.out[0].shape[1])), (given.row_scale[0], x.shape[:1]))


def _check_micro_weight(call: Composer, given: Arguments) -> None:
    """An x of 8 bits has its scales in pairs. An earlier manual has them unpaired."""
    (rows, depth), is_byte = given.x[0].shape, given.x[0].dtype.bits == 8
    require_given(
        "by these operands",
        perTokenScaleOptional=given.row_scale or not is_byte,
        **{"a tensor of antiquantScaleOptional": len(given.weight_scale) == len(given.weight)},
    )
    require_dtypes(call, *((each, "FLOAT8_E8M0") for each in (*given.weight_scale, *given.row_scale)))
    runs, pairs = block_count(depth, MICRO_GROUP), block_count(depth, _PAIR)
    *front, _, columns = given.weight[0].shape
    shapes = [(*front, pairs, columns, 2)] * is_byte + [(*front, runs, columns)]
    by_row = _first(given.row_scale), (rows, pairs, 2), (rows, runs)
    require_shapes(*((each, *shapes) for each in given.weight_scale), by_row)


def _check_split(call: Composer, given: Arguments) -> None:
    """INT8 times INT4 with packed scales, as on the A2."""
    depth, (count, _, columns) = given.x[0].shape[1], given.weight[0].shape
    require_given("by these operands", biasOptional=given.bias, scaleOptional=given.scale)
    runs, offset = 1 if given.offset else block_count(depth, _SPLIT_RUN), _first(given.offset)
    require_shapes((given.scale[0], (count, runs, columns)), (offset, (count, 1, columns)))
    if given.list_type != SIZES or (offset and given.out[0].dtype is not DType.FLOAT16):
        raise invalid("these operands need groupListType 1, and with offsetOptional an out of DT_FLOAT16")
    grouped_scales.check_split_sums(call, given)


def _check_quantised(call: Composer, given: Arguments) -> None:
    left, out, scale, by_row = given.x[0], given.out[0], _first(given.scale), _first(given.row_scale)
    require_no_lists(given, given.offset, given.weight_scale, given.weight_offset)
    is_micro = scale is not None and scale.dtype is DType.FLOAT8_E8M0 and left.dtype in BYTE_FLOATS
    is_micro = is_micro or left.dtype.bits == 4
    if not (given.is_single or (is_micro and given.needs_blocks and len(given.x) == 1)):
        raise invalid("x, weight and out must each have one tensor with these operands and scales")
    if given.group_type != BY_ROWS and (
        given.group_type != BY_DEPTH or left.dtype is DType.INT8 or left.dtype.bits < 8
    ):
        raise invalid(f"groupType is {given.group_type}, which does not take operands of {log_name(left.dtype)}")
    if (len(given.scale) != len(given.weight) and (scale or out.dtype is not DType.INT32)) or len(given.row_scale) > 1:
        raise invalid("scaleOptional must have one tensor for each weight, and perTokenScaleOptional at most one")
    for each in (scale, *given.scale[1:]):
        require_rules(call, _rules(given, is_micro), out, each, _first(given.bias))
    if scale is None or out.dtype is DType.INT32:
        return
    if is_micro and not by_row:
        raise invalid("perTokenScaleOptional is null, but scales of DT_FLOAT8_E8M0 need it")
    require_dtypes(call, (by_row, "FLOAT8_E8M0" if is_micro else "FLOAT"))
    by_rows, by_columns, follows_operand = _scale_shapes(given, is_micro)
    require_shapes(*((each, *by_columns) for each in given.scale), (by_row, *by_rows))
    for each, x in ((scale, given.weight[0]), (by_row, left)):
        if each and follows_operand and not _lies_as(each.spec, x, is_micro):
            raise invalid(f"only one of {x.name} and {each.name} is transposed in memory")


def _scale_shapes(given: Arguments, is_micro: bool) -> tuple[list[Shape], list[Shape], bool]:
    """Those for x and for a weight, and whether they span its rows too."""
    (rows, depth), count, is_float = given.x[0].shape, given.group_count, given.x[0].dtype is not DType.INT8
    *front, _, columns = given.weight[0].shape
    is_by_depth, span = given.group_type == BY_DEPTH, _PAIR if is_micro else BLOCK
    runs = depth // span + count if is_by_depth else block_count(depth, span)
    if is_micro:
        return [(rows, runs, 2)], [(*front, runs, columns, 2)], True
    is_by_block = has_blocks_along_depth(given.scale[0], given.weight[0], count) if is_by_depth else given.is_by_block
    if is_by_block and is_float and given.row_scale:
        return [(rows, runs)], [(*front, runs, block_count(columns, BLOCK))], True
    whole: list[Shape] = [(count,), (count, 1)]
    by_rows: list[Shape] = [(count, rows) if is_by_depth else (rows,), *whole * is_float]
    return by_rows, [(count, columns), *whole * (given.out[0].dtype is not DType.INT8)], False


def _lies_as(scale: Spec, x: Operand, is_paired: bool) -> bool:
    if is_paired:
        scale = scale._replace(shape=scale.shape[:-1], strides=tuple(stride // 2 for stride in scale.strides[:-1]))
    return 1 in scale.shape[-2:] or is_transposed(scale) == is_turned(x)


def _rules(given: Arguments, is_micro: bool) -> Rules:
    dtype = given.x[0].dtype
    may_be_packed = bool(given.scale) and not given.row_scale and given.group_type == BY_ROWS
    is_plainly_packed = may_be_packed and is_packed(given.scale[0])
    if dtype is not DType.INT8:
        for bias in given.bias if dtype.bits == 8 else ():
            raise invalid(f"{bias.name} is given, but 8-bit floats take no bias")
        scales = "FLOAT8_E8M0" if is_micro else PACKED if is_plainly_packed else "FLOAT"
        return dict.fromkeys(("FLOAT", "FLOAT16", "BF16"), (scales, "FLOAT"))
    rules = _INTEGER_RULES
    rules = {name: (PACKED, biases) for name, (_, biases) in rules.items()} if is_plainly_packed else rules
    return {**rules, **dict.fromkeys([] if given.row_scale else ["INT8", "INT32"], (PACKED, "INT32"))}
