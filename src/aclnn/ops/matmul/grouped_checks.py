"""The contract of the grouped products. Every refusal of the host's code is 161002, but that of an empty list."""

from collections.abc import Sequence
from typing import NamedTuple

from aclnn.level0 import moves
from aclnn.ops import (
    AclnnError,
    Composer,
    Operand,
    Status,
    checks,
    invalid,
    kernel_refused,
    require_copyable,
    unsupported,
)
from aclnn.ops.matmul.layouts import is_blocked, is_transposed, swapped
from aclnn.ops.quant.scaling import BLOCK, BYTE_FLOATS, MICRO_GROUP, PACKED, Rules, is_packed, require_rules
from aclnn.ops.terms import FP8, ByChip, DType, Family, Format, Shape, Spec, dtypes, log_name

Operands = Sequence[Operand]
APART, BY_ROWS, BY_DEPTH = -1, 0, 2  # groupType
ENDS, SIZES, SPARSE = 0, 1, 2  # groupListType

OPERANDS = ByChip(
    "FLOAT FLOAT16 BF16 INT8 INT4 INT32",
    on_950=f"{FP8} FLOAT4_E2M1 FLOAT4_E1M2",
)
_HALVES, _FLOATS = dtypes("FLOAT16 BF16"), dtypes("FLOAT FLOAT16 BF16")
_ACTIVATIONS = 0, 1, 2, 4, 5
_MOST_GROUPS, MOST_MEMBERS, _LONGEST_ROW = 1024, 128, 65535

_ON_A2: Rules = {"FLOAT16": ("FLOAT", "INT32 BF16"), "BF16": ("BF16", "INT32 BF16")}
_ON_950: Rules = {"FLOAT16": ("FLOAT", "INT32 FLOAT16 FLOAT"), "BF16": ("FLOAT BF16", "INT32 BF16 FLOAT")}


class Arguments(NamedTuple):
    """An optional list that is null, or has one empty vector, is empty here."""

    x: Operands
    weight: Operands
    bias: Operands
    scale: Operands
    offset: Operands
    weight_scale: Operands
    weight_offset: Operands
    row_scale: Operands
    groups: Operand | None
    unused: Operands  # those for an activation
    split_item: int
    group_type: int
    list_type: int
    activation: int
    tuning: Sequence[int]
    out: Operands
    needs_blocks: bool

    @property
    def is_single(self) -> bool:
        return len(self.x) == len(self.weight) == len(self.out) == 1

    @property
    def group_count(self) -> int:
        longest = max(len(self.x), len(self.weight), len(self.out))
        return self.groups.shape[0] if self.groups and longest == 1 else longest

    @property
    def is_by_block(self) -> bool:
        return bool(self.row_scale) and (self.scale[0].rank, self.row_scale[0].rank) == (3, 2)


def result_shapes(x: Operands, weight: Operands, group_type: int, groups: Operand | None) -> list[Shape]:
    if group_type == APART:
        return [(*left.shape[:-1], right.shape[-1]) for left, right in zip(x, weight, strict=True)]
    shape = sum(each.shape[0] for each in x), weight[0].shape[-1]
    return [(groups.shape[0], *shape) if groups and group_type == BY_DEPTH else shape]


def check(call: Composer, given: Arguments) -> None:
    if not (given.x and given.weight and given.out):
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "x, weight and out must each have a tensor")
    _check_options(call, given)
    left, right = given.x[0], given.weight[0]
    checks.require_supported(call, OPERANDS, left, right)
    if call.chip.family is Family.ASCEND310P:
        checks.require_supported(call, ByChip("FLOAT16"), left, right, *given.bias)
    if not call.chip.is_950:
        _check_pair(given)
    if left.dtype.bits == 4 or right.dtype.bits == 4 or DType.INT32 in (left.dtype, right.dtype):
        raise unsupported("4-bit operands")
    if left.dtype.bits > right.dtype.bits and left.dtype in _HALVES:
        raise unsupported("a weight that is quantised alone")
    if not {left.dtype, right.dtype} <= BYTE_FLOATS:
        checks.require_same_dtype(right, left.name, left.dtype)
    is_plain = left.dtype in _FLOATS
    quantising = [*given.scale, *given.row_scale] if is_plain else []
    for each in (*given.unused, *quantising, *given.offset, *given.weight_scale, *given.weight_offset):
        raise invalid(f"{each.name} is given, but must be null with operands of {log_name(left.dtype)}")
    if is_plain and given.activation:
        raise invalid(f"actType is {given.activation}, but must be 0 with operands of {log_name(left.dtype)}")
    _check_shapes(call, given)
    if not is_plain:
        _check_scales(call, given)
    if given.tuning and not 0 <= given.tuning[0] <= max(each.shape[0] for each in given.x):
        raise invalid(f"tuningConfigOptional begins with {given.tuning[0]}, which is no number of rows of x")


def _check_pair(given: Arguments) -> None:
    """What the chips before the 950 ask of each pair of dtypes. INT32 holds packed INT4."""
    x, weight = given.x[0], given.weight[0]
    left, right = (DType.INT4 if each.dtype is DType.INT32 else each.dtype for each in (x, weight))
    is_weight_alone = left in _HALVES and right in (DType.INT8, DType.INT4)
    if not (left is right or is_weight_alone or (left, right) == (DType.INT8, DType.INT4)):
        raise invalid(f"{weight.name} is {log_name(weight.dtype)}, but must match {x.name}, {log_name(x.dtype)}")
    if is_weight_alone and not given.weight_scale:
        raise invalid(f"{weight.name} is quantised alone, so it needs antiquantScaleOptional")
    if left is DType.INT4 and not (given.scale and given.out[0].dtype in _HALVES):
        raise invalid("4-bit operands need scaleOptional, and an out of DT_FLOAT16 or DT_BFLOAT16")


def _check_options(call: Composer, given: Arguments) -> None:
    if call.chip.family is Family.ASCEND310P and not (given.is_single and given.group_type == BY_ROWS):
        raise invalid(f"{call.chip.name} takes only groupType 0, with one tensor in each list")
    sparse = [] if call.chip.is_before_a2 or given.group_type != BY_ROWS else [SPARSE]
    for name, value, takes in (
        ("groupType", given.group_type, [APART, BY_ROWS] + [BY_DEPTH] * (not given.needs_blocks)),
        ("splitItem", given.split_item, {APART: [0, 1], BY_ROWS: [2, 3]}.get(given.group_type, [given.split_item])),
        ("groupListType", given.list_type, [ENDS, SIZES, *sparse]),
        ("actType", given.activation, _ACTIVATIONS),
    ):
        if value not in takes:
            raise invalid(f"{name} is {value}, but here must be one of {list(takes)}")
    if given.groups:
        checks.require_rank(given.groups, 2 if given.list_type == SPARSE else 1)


def is_turned(x: Operand) -> bool:
    return is_transposed(x.spec) and x.shape[-2:] != (1, 1)


def _check_shapes(call: Composer, given: Arguments) -> None:
    x, weight, out, kind = given.x, given.weight, given.out, given.group_type
    is_stacked = kind == BY_ROWS and len(weight) == 1
    lengths = len(x), len(weight), len(out)
    allowed = [(len(x),) * 3] if kind == APART else [(1, len(weight), 1), (len(weight), len(weight), 1)]
    if kind == BY_DEPTH and len(x) == 1 and not given.is_single:
        raise unsupported("groupType 2 with several weights or results")
    if lengths not in allowed or (kind == BY_DEPTH and not given.is_single):
        raise invalid(f"x, weight and out have {list(lengths)} tensors, which groupType {kind} does not take")
    checks.require_plain_format(*x, *out, *(each for each in weight if not is_blocked(each)))
    for each in x:
        checks.require_rank(each, *range(2, 7 if kind == APART else 3))
        if not (is_transposed(each.spec) if kind == BY_DEPTH else not is_turned(each)):
            raise invalid(f"{each.name} must be transposed in memory if groupType is 2, and only then")
    for place, each in enumerate(weight):
        checks.require_rank(each, 3 if is_stacked else 2)
        columns = each.shape[-1] if kind == APART else weight[0].shape[-1]
        checks.require_shape(each, (*each.shape[:-2], x[place % len(x)].shape[-1], columns))
        if is_turned(each) != (kind != BY_DEPTH and is_turned(weight[0])):
            raise invalid("the weights must all be transposed in memory or all not, and not with groupType 2")
    _check_groups(given, weight[0].shape[0] if is_stacked else len(weight))
    for each, shape in zip(out, result_shapes(x, weight, kind, given.groups), strict=True):
        checks.require_shape(each, shape)
    if given.bias and (kind == BY_DEPTH or len(given.bias) != len(weight)):
        raise invalid("biasOptional must have a tensor for each weight, and be null with groupType 2")
    for bias, each in zip(given.bias, weight, strict=False):
        checks.require_shape(bias, (given.group_count,) * is_stacked + each.shape[-1:])
    longest = max((swapped(each.shape) if is_turned(each) else each.shape)[-1] for each in (*x, *weight))
    if longest > _LONGEST_ROW and not call.chip.is_950:
        raise invalid(f"an operand has rows of {longest} elements, but {call.chip.name} takes at most {_LONGEST_ROW}")
    if len(weight) > (most := _MOST_GROUPS if call.chip.is_950 else MOST_MEMBERS):
        raise invalid(f"weight has {len(weight)} tensors, but {call.chip.name} takes at most {most}")


def _check_groups(given: Arguments, weights: int) -> None:
    groups = given.groups
    if groups is None:
        if given.group_type != APART and len(given.x) == 1:
            raise invalid(f"groupListOptional is null, but groupType {given.group_type} needs it for a single x")
        return
    count = groups.shape[0]
    if not 0 < count <= _MOST_GROUPS or (count != weights and (weights != 1 or given.group_type == APART)):
        raise invalid(f"groupListOptional has {count} groups, but must have one for each weight, up to {_MOST_GROUPS}")
    if given.group_type != APART:
        checks.require_same_dtype(groups, "what counts rows", DType.INT64)


def _check_scales(call: Composer, given: Arguments) -> None:
    left, out, is_950 = given.x[0], given.out[0], call.chip.is_950
    scale, by_row, bias = (next(iter(listed), None) for listed in (given.scale, given.row_scale, given.bias))
    if not given.is_single and (is_950 or (by_row and len(given.x) + len(given.out) > 2)):
        raise invalid("x, weight and out must each have one tensor with these operands and scales")
    if not given.is_single or given.group_type != BY_ROWS:
        if left.dtype is DType.INT8 and given.group_type == BY_DEPTH:
            raise invalid("groupType is 2, which does not take operands of DT_INT8")
        raise unsupported("quantised operands in several tensors, or with another groupType than 0")
    if (len(given.scale) != 1 and (given.scale or out.dtype is not DType.INT32)) or len(given.row_scale) > 1:
        raise invalid("scaleOptional must have one tensor, and perTokenScaleOptional at most one")
    is_micro = scale is not None and scale.dtype is DType.FLOAT8_E8M0 and left.dtype in BYTE_FLOATS
    require_rules(
        call, _rules(call, given, is_micro), out, scale if is_950 or out.dtype is not DType.INT32 else None, bias
    )
    if scale is None or out.dtype is DType.INT32:
        return
    if is_micro and not by_row:
        raise invalid("perTokenScaleOptional is null, but scales of DT_FLOAT8_E8M0 need it")
    checks.require_supported(call, ByChip("FLOAT8_E8M0" if is_micro else "FLOAT"), *given.row_scale)
    (rows, depth), columns, count = left.shape, out.shape[1], given.group_count
    by_rows: list[Shape] = [(rows,)] + [(count,), (count, 1)] * (left.dtype is not DType.INT8)
    by_columns: list[Shape] = [(count, columns)] + [(count,), (count, 1)] * (is_950 and out.dtype is not DType.INT8)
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


def _rules(call: Composer, given: Arguments, is_micro: bool) -> Rules:
    is_plainly_packed = bool(given.scale) and is_packed(given.scale[0]) and not given.row_scale
    if given.x[0].dtype is not DType.INT8:
        for bias in given.bias:
            raise invalid(f"{bias.name} is given, but 8-bit floats take no bias")
        scales = "FLOAT8_E8M0" if is_micro else PACKED if is_plainly_packed else "FLOAT"
        return dict.fromkeys(("FLOAT", "FLOAT16", "BF16"), (scales, ""))
    if not call.chip.is_950:
        whole = (PACKED, "INT32 BF16")
        return {**_ON_A2, "INT32": whole, **({} if given.row_scale else {"INT8": whole})}
    rules = {name: (PACKED, biases) for name, (_, biases) in _ON_950.items()} if is_plainly_packed else _ON_950
    return {**rules, **dict.fromkeys([] if given.row_scale else ["INT8", "INT32"], (PACKED, "INT32"))}


def check_kernel(call: Composer, given: Arguments) -> None:
    """What follows the return for an empty `x`."""
    chip, left, out = call.chip, given.x[0], given.out[0]
    if given.needs_blocks and left.dtype in _FLOATS:
        checks.require_one_dtype(call, ByChip("FLOAT16 BF16"), left, out)
    if given.needs_blocks and not all(map(is_blocked, given.weight)):
        raise unsupported("a weight whose format is not FRACTAL_NZ")
    for each in filter(is_blocked, given.weight):
        _check_blocks(call, given, each)
    if chip.family is Family.ASCEND310P and out.shape[1] % 16:
        raise invalid(f"weight has {out.shape[1]} columns, but {chip.name} takes only a multiple of 16")
    if chip.family in (Family.ASCEND310B, Family.ASCEND910):
        raise kernel_refused(f"{chip.name} has no kernel for this operator")
    if left.dtype in _FLOATS:
        biases = ("FLOAT BF16" if chip.is_950 else "FLOAT") if left.dtype is DType.BF16 else left.dtype.name
        for group, takes in (((*given.x, *given.weight, *given.out), left.dtype.name), (given.bias, biases)):
            for each in (each for each in group if each.dtype not in dtypes(takes)):
                raise kernel_refused(f"{each.name} is {log_name(each.dtype)}, but the kernel for this x takes {takes}")
    for each in given.out:
        require_copyable(moves.as_given(each), each, left.spec.format)
    if left.dtype is DType.FLOAT and (chip.is_950 or not given.is_single):
        raise unsupported("FLOAT operands on the 950, or in several tensors")
    is_late_bias = out.dtype in (DType.INT8, DType.INT32) and any(each.dtype is not DType.INT32 for each in given.bias)
    if given.activation or given.list_type == SPARSE or is_late_bias:
        raise unsupported("an activation, a sparse groupListOptional, or a BF16 bias for an integer out")


def _check_blocks(call: Composer, given: Arguments, weight: Operand) -> None:
    rows, columns = (swapped(weight.shape) if is_turned(weight) else weight.shape)[-2:]
    is_integral, is_aligned = weight.dtype is DType.INT8, rows % 16 == columns % (256 // weight.dtype.bits) == 0
    if call.chip.is_950 and not is_integral and not (weight.dtype in _HALVES and is_aligned):
        raise unsupported(f"this weight of {log_name(weight.dtype)} in {Format.FRACTAL_NZ.name}")
    fits = given.needs_blocks and 1 not in (rows, columns) if call.chip.is_950 and is_integral else is_aligned
    if weight.dtype is DType.FLOAT or not fits or (given.needs_blocks and given.out[0].dtype is DType.INT8):
        stored = f"{log_name(weight.dtype)}, with {rows} rows of {columns}"
        raise invalid(f"{weight.name} is in FRACTAL_NZ as {stored}, which this call does not take on {call.chip.name}")
