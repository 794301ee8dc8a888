"""What the grouped products ask of their dtypes, and of the biases and scales that go with each pair of them."""

from aclnn.ops import Composer, checks, invalid, kernel_refused, unsupported
from aclnn.ops.experts.tiles import SPARSE
from aclnn.ops.failures import refusing_with, unchecked
from aclnn.ops.matmul.grouped_arguments import (
    BY_DEPTH,
    BY_ROWS,
    Arguments,
    Operands,
    lies_transposed,
)
from aclnn.ops.quant.scaling import BYTE_FLOATS, PACKED, Rules, require_rules
from aclnn.ops.rules import require_absent, require_dtypes, require_shapes
from aclnn.ops.terms import FP4, FP8, HALVES, ByChip, DType, Family, dtypes, log_name

OPERANDS = ByChip("FLOAT FLOAT16 BF16 INT8 INT4 INT32", on_950=f"{FP8} FLOAT4_E2M1 FLOAT4_E1M2")
UNPACKED = ByChip("FLOAT FLOAT16 BF16 INT8 INT4", on_950=f"{FP8} {FP4}")
FLOATS = dtypes("FLOAT FLOAT16 BF16")

_ON_A2: Rules = {"FLOAT16": ("FLOAT", "INT32 BF16"), "BF16": ("BF16", "INT32 BF16")}
_MIXED_ON_950 = [
    (BYTE_FLOATS, BYTE_FLOATS),
    (HALVES, dtypes(f"INT8 INT4 {FP8} FLOAT4_E2M1")),
    (dtypes(f"FLOAT8_E4M3FN {FP4}"), dtypes(FP4)),
    (dtypes("INT8"), dtypes("INT4")),
]
_DEEPEST_SPLIT, _SPLIT_STEP = 18432, 64


def check_pair(call: Composer, given: Arguments) -> None:
    x, weight = given.x[0], given.weight[0]
    left, right = x.dtype, weight.dtype
    checks.require_supported(call, OPERANDS, x, weight)
    if call.chip.family is Family.ASCEND310P:
        checks.require_supported(call, ByChip("FLOAT16"), x, weight, *given.bias)
    if call.chip.is_950:
        if left is DType.INT8 and not given.version:
            raise unsupported("on the 950, an x of DT_INT8 in the first version of this operator")
        is_mixed = any(left in lefts and right in rights for lefts, rights in _MIXED_ON_950)
    else:
        is_mixed = (left in HALVES and right is DType.INT8) or (left in HALVES | {DType.INT8} and right is DType.INT4)
    if not is_mixed:
        checks.require_same_dtype(weight, x.name, left)


def check(call: Composer, given: Arguments) -> None:
    """After the shapes of the operands have passed."""
    left, right = given.x[0].dtype, given.weight[0].dtype
    require_no_lists(given, given.unused)
    require_columns(given, given.bias)
    if left in FLOATS:
        require_no_lists(given, given.scale, given.offset, given.row_scale)
        if given.activation:
            raise invalid(f"actType is {given.activation}, but must be 0 with an x of {log_name(left)}")
        if left is right:
            require_no_lists(given, given.weight_scale, given.weight_offset)
        else:
            _check_weight_alone(call, given)
    elif left is DType.INT4:
        check_nibbles(call, given)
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


def require_no_lists(given: Arguments, *lists: Operands) -> None:
    for listed in filter(None, lists):
        pair = " and ".join(log_name(each[0].dtype) for each in (given.x, given.weight))
        require_absent(f"with operands of {pair}", listed[0])


def require_columns(given: Arguments, listed: Operands, *, may_be_grouped: bool = False) -> None:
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
        require_columns(given, listed, may_be_grouped=weight.dtype is DType.INT4)
    lengths = [
        of.shape[-2] // each.shape[-2] if each.rank == of.rank else None
        for each, of in zip(scales, [*given.weight] * 2, strict=True)
    ]
    if any(length != lengths[0] for length in lengths) or (lies_transposed(weight) and (lengths[0] or 0) % 2):
        raise invalid("the scales and offsets must all span as many rows, an even number for a transposed weight")


def check_nibbles(call: Composer, given: Arguments) -> None:
    if not (given.scale and given.out[0].dtype in HALVES):
        raise invalid("4-bit operands need scaleOptional, and an out of DT_FLOAT16 or DT_BFLOAT16")
    if not (given.is_single and given.group_type == BY_ROWS) or given.list_type == SPARSE:
        raise invalid("4-bit operands need groupType 0, groupListType 0 or 1, and one tensor in each list")
    scale, depth = given.scale[0], given.x[0].shape[1]
    require_no_lists(given, given.bias, given.offset, given.weight_scale, given.weight_offset)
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
    if weight.rank != 3 or not has_offsets(given):
        return
    if not (given.bias and given.scale and given.row_scale):
        raise invalid("offsetOptional needs biasOptional, scaleOptional and perTokenScaleOptional with it")
    require_no_lists(given, given.weight_scale, given.weight_offset)
    for each, takes, shape in (
        (given.out[0], "FLOAT16", given.out[0].shape),
        (given.offset[0], "FLOAT", (count, 1, columns)),
        (given.bias[0], "FLOAT", (count, columns)),
        (given.scale[0], PACKED, (count, 1, columns)),
        (given.row_scale[0], "FLOAT", (given.x[0].shape[0], 1)),
    ):
        checks.require_supported(call, ByChip(takes), each)
        checks.require_shape(each, shape)


def has_offsets(given: Arguments) -> bool:
    weight = given.weight[0]
    return bool(given.offset) and given.offset[0].shape == (*weight.shape[:-2], 1, weight.shape[-1])


def is_split_into_nibbles(call: Composer, given: Arguments) -> bool:
    """Else the A2 widens a weight of INT4 with scales by column to INT8, for groups of many rows."""
    if call.chip.is_950 or not given.are(DType.INT8, DType.INT4):
        return False
    rows = (given.tuning[0] if given.tuning else 0) or given.x[0].shape[0] // given.group_count
    return given.scale[0].shape[-2] > 1 or has_offsets(given) or given.weight[0].shape[-1] >= 5 * rows or not rows


def check_split_sums(call: Composer, given: Arguments) -> None:
    """INT8 times INT4, as the kernel's definition and its tiling take it, and then as its documentation does."""
    (rows, *_, depth), weight = given.x[0].shape, given.weight[0]
    with refusing_with(kernel_refused):
        for listed, takes in (given.out, "FLOAT16 BF16"), (given.bias, "FLOAT"), (given.scale, PACKED):
            checks.require_supported(call, ByChip(takes), *listed)
        if depth % _SPLIT_STEP or depth > _DEEPEST_SPLIT:
            raise invalid(f"x has rows of {depth}, but needs a multiple of {_SPLIT_STEP} up to {_DEEPEST_SPLIT}")
    with unchecked():
        is_whole = given.bias and given.scale and given.row_scale and given.scale[0].rank == weight.rank
        if not is_whole or given.group_type != BY_ROWS or len(given.x) > 1 or lies_transposed(weight):
            needs = "groupType 0, one x, a bias, scales with as many axes, scales by token, and no transposition"
            raise invalid(f"a weight of DT_INT4 for an x of DT_INT8 needs {needs}")
        require_no_lists(given, given.weight_scale, given.weight_offset)
        require_columns(given, given.scale, may_be_grouped=True)
        require_dtypes(call, (given.row_scale[0], "FLOAT"), *((each, "FLOAT") for each in given.offset))
        require_shapes((given.row_scale[0], (rows, 1), (rows,)), *((x, given.scale[0].shape) for x in given.scale))
    if given.tuning[1:2] and given.tuning[1] == 1:
        raise unsupported("the weight layout that a second value of 1 in tuningConfigOptional asks for")


def _check_bytes(call: Composer, given: Arguments) -> None:
    out = given.out[0]
    checks.require_one_dtype(call, ByChip("INT8 INT32 FLOAT16 BF16"), *given.out)
    if given.bias:
        checks.require_one_dtype(call, ByChip("INT32 BF16"), *given.bias)
    if out.dtype is DType.INT32:
        return
    if not given.scale:
        raise invalid(f"scaleOptional is null, but an out of {log_name(out.dtype)} needs it")
    require_no_lists(given, given.offset, given.weight_scale, given.weight_offset)
    _require_row_scale(call, given)
    for each in given.scale:
        require_rules(call, _ON_A2 if given.row_scale else {**_ON_A2, "INT8": (PACKED, "")}, out, each, None)
    require_columns(given, given.scale)
