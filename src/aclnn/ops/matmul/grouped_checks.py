"""The contract of the grouped products. Every refusal of the host's code is 161002, but that of an empty list."""

from itertools import filterfalse, takewhile

from aclnn.core.spec import resized
from aclnn.level0 import moves
from aclnn.level0.layouts import require_readable
from aclnn.ops import Composer, Operand, checks, invalid, kernel_refused, require_copyable, unsupported
from aclnn.ops.experts.tiles import ENDS, SIZES, SPARSE
from aclnn.ops.failures import refusing_with, unchecked
from aclnn.ops.matmul import grouped_950, grouped_scales
from aclnn.ops.matmul.grouped_arguments import (
    APART,
    BY_DEPTH,
    BY_ROWS,
    WEIGHT_BLOCKS,
    Arguments,
    Operands,
    is_turned,
    lies_transposed,
    result_shapes,
    stored_shape,
)
from aclnn.ops.matmul.grouped_scales import FLOATS
from aclnn.ops.matmul.layouts import is_blocked
from aclnn.ops.terms import HALVES, ByChip, DType, Family, dtypes, log_name

_ACTIVATIONS = 0, 1, 2, 4, 5
_MOST_GROUPS, MOST_MEMBERS, _LONGEST_ROW = 1024, 128, 65535


def check(call: Composer, given: Arguments) -> None:
    _check_options(call, given)
    grouped_scales.check_pair(call, given)
    _check_operands(call, given)
    if not _has_own_depths(given):
        _check_sizes(call, given)
    (grouped_950 if call.chip.is_950 else grouped_scales).check(call, given)
    if given.tuning and not 0 <= given.tuning[0] <= max(each.shape[0] for each in given.x):
        raise invalid(f"tuningConfigOptional begins with {given.tuning[0]}, which is no number of rows of x")
    require_contiguous_steps(call, copied(given))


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


def _has_own_depths(given: Arguments) -> bool:
    """groupType 2 with several weights or results, of which the host checks little."""
    return given.group_type == BY_DEPTH and len(given.x) == 1 and not given.is_single


def _check_operands(call: Composer, given: Arguments) -> None:
    x, weight, kind = given.x, given.weight, given.group_type
    lengths, count = [len(x), len(weight), len(given.out)], len(weight)
    allowed = {APART: [[count] * 3], BY_ROWS: [[1, count, 1], [count, count, 1]], BY_DEPTH: [[1, *lengths[1:]]]}
    if lengths not in allowed[kind]:
        raise invalid(f"x, weight and out have {lengths} tensors, which groupType {kind} does not take")
    if count > (most := _MOST_GROUPS if call.chip.is_950 else MOST_MEMBERS):
        raise invalid(f"weight has {count} tensors, but {call.chip.name} takes at most {most}")
    checks.require_plain_format(*x, *(each for each in weight if each.spec.format not in WEIGHT_BLOCKS))
    for each in x:
        checks.require_rank(each, *range(2, 7 if kind == APART else 3))
        if given.version and (not lies_transposed(each) if kind == BY_DEPTH else is_turned(each)):
            raise invalid(f"{each.name} must be transposed in memory if groupType is 2, and only then")
    for each in weight:
        checks.require_rank(each, 3 if given.is_stacked else 2)
        if is_turned(each) if kind == BY_DEPTH else lies_transposed(each) != lies_transposed(weight[0]):
            raise invalid("the weights must all be transposed in memory or all not, and not with groupType 2")
    if given.groups and given.groups.shape[0] == 0:
        raise invalid("groupListOptional has no groups")


def _check_sizes(call: Composer, given: Arguments) -> None:
    x, weight, kind = given.x, given.weight, given.group_type
    checks.require_plain_format(*given.out)
    for place, each in enumerate(weight):
        columns = each.shape[-1] if kind == APART else weight[0].shape[-1]
        checks.require_shape(each, (*each.shape[:-2], x[place % len(x)].shape[-1], columns))
        paired = columns if kind == APART and given.version else stored_shape(each)[-1]
        if weight[0].dtype.bits == 4 and kind != BY_DEPTH and paired % 2:
            raise invalid(f"{each.name} has rows of {paired} elements, but 4-bit ones need an even number")
    _check_groups(given, weight[0].shape[0] if given.is_stacked else len(weight))
    for each, shape in zip(given.out, result_shapes(x, weight, kind, given.groups), strict=True):
        if each.rank == len(shape) and (kind == APART or (kind == BY_DEPTH and each.shape[0] == 1)):
            axis = each.rank - 2 if kind == APART else 0  # CANN compares it only with the kernel's result
            shape = resized(shape, axis, each.shape[axis])
        checks.require_shape(each, shape)
    longest = max(stored_shape(each)[-1] for each in (*x, *weight))
    if longest > _LONGEST_ROW and not call.chip.is_950:
        raise invalid(f"an operand has rows of {longest} elements, but {call.chip.name} takes at most {_LONGEST_ROW}")


def _check_groups(given: Arguments, weights: int) -> None:
    groups = given.groups
    if groups is None:
        if given.group_type != APART and len(given.x) == 1:
            raise invalid(f"groupListOptional is null, but groupType {given.group_type} needs it for a single x")
        return
    count = groups.shape[0]
    if count > _MOST_GROUPS or (count != weights and (weights != 1 or given.group_type == APART)):
        raise invalid(f"groupListOptional has {count} groups, but must have one for each weight, up to {_MOST_GROUPS}")
    if given.group_type != APART:
        checks.require_same_dtype(groups, "what counts rows", DType.INT64)


def copied(given: Arguments) -> Operands:
    """The inputs that go through Contiguous, in order."""
    skips_weights = given.needs_blocks and given.x[0].dtype in HALVES
    matrices = *given.x, *(each for each in given.weight if not (skips_weights or is_blocked(each)))
    others = *given.bias, *given.scale, *given.offset, *given.weight_scale, *given.weight_offset, *given.row_scale
    return [*filterfalse(lies_transposed, matrices), *others, *filter(None, [given.groups])]


def require_contiguous_steps(call: Composer, inputs: Operands) -> None:
    """One that fails is 161002 here."""
    for each in inputs:
        with refusing_with(invalid):
            require_readable(call.chip, each)


def check_kernel(call: Composer, given: Arguments) -> None:
    """What follows the return for an empty `x`."""
    chip, left, out = call.chip, given.x[0], given.out[0]
    _check_formats(call, given)
    _check_inferred(call, given)
    if chip.family in (Family.ASCEND310B, Family.ASCEND910):
        raise kernel_refused(f"{chip.name} has no kernel for this operator")
    _check_results(given)
    _check_kernel_dtypes(call, given)
    for each in given.out:
        require_copyable(moves.as_given(each), each, left.spec.format)
    if given.row_scale and left.rank > 2 and out.dtype is not DType.INT32:
        raise unsupported("perTokenScaleOptional for an x with more than 2 axes")
    if out.dtype in (DType.INT8, DType.INT32) and any(each.dtype is not DType.INT32 for each in given.bias):
        raise unsupported("a BF16 bias for an integer out")
    with unchecked():
        if given.groups and given.group_type != APART and len(given.x) == 1 and not _has_own_depths(given):
            count = given.weight[0].shape[0] if given.is_stacked else given.group_count
            checks.require_shape(given.groups, (count, 2) if given.list_type == SPARSE else (count,))
        if given.x[0].dtype is DType.INT4:
            grouped_scales.require_columns(given, given.scale, may_be_grouped=True)
        if _has_own_depths(given):
            _check_own_depths(given)


def _check_own_depths(given: Arguments) -> None:
    weight, depth = given.weight, sum(each.shape[0] for each in given.weight)
    is_ragged = len(given.out) == 1 and any(each.shape[1] != weight[0].shape[1] for each in weight)
    if len(given.out) > len(weight) or depth > given.x[0].shape[1] or is_ragged or given.x[0].dtype not in FLOATS:
        raise invalid("with groupType 2, several weights must be unquantised, fit into x, and each have a result")


def _check_formats(call: Composer, given: Arguments) -> None:
    left, right, out = given.x[0], given.weight[0], given.out[0]
    if given.needs_blocks and left.dtype in FLOATS and not (call.chip.is_950 and right.dtype.bits == 4):
        checks.require_one_dtype(call, ByChip("FLOAT16 BF16"), left, right, out)
    elif given.needs_blocks and left.dtype in (DType.INT8, DType.INT4):
        checks.require_supported(call, ByChip("FLOAT16 BF16" + " INT32" * (right.dtype is DType.INT8)), out)
    if call.chip.family is not Family.ASCEND310P:
        for each in given.weight if given.needs_blocks else takewhile(is_blocked, given.weight):
            _check_blocks(call, given, each)
    elif right.shape[-1] % 16:
        raise invalid(f"weight has {right.shape[-1]} columns, but {call.chip.name} takes only a multiple of 16")


def _check_blocks(call: Composer, given: Arguments, weight: Operand) -> None:
    rows, columns = stored_shape(weight)[-2:]
    fits = rows % 16 == columns % (256 // weight.dtype.bits) == 0 and weight.dtype is not DType.FLOAT
    if call.chip.is_950 and weight.dtype.bits <= 8:
        is_taken = weight.dtype not in (DType.FLOAT8_E5M2, DType.HIFLOAT8)
        fits = is_taken and given.needs_blocks and 1 not in (rows, columns)
    if not fits:
        stored = f"{log_name(weight.dtype)}, with {rows} rows of {columns}"
        raise invalid(f"{weight.name} is in FRACTAL_NZ as {stored}, which this call does not take on {call.chip.name}")


def _check_inferred(call: Composer, given: Arguments) -> None:
    """What only the kernel's shape inference and tiling refuse."""
    if not 0 <= given.split_item <= 3:
        raise kernel_refused(f"splitItem is {given.split_item}, but must be from 0 to 3")
    if call.chip.is_950:
        return
    if given.group_type == APART and given.groups:
        raise kernel_refused(
            "groupListOptional must be null with groupType -1, or CANN reads it on the host, and crashes"
        )
    if given.x[0].dtype is given.weight[0].dtype is DType.INT8:
        grouped_scales.check_plain_sums(given)
    elif given.are(DType.INT8, DType.INT4) and given.list_type != SPARSE:
        grouped_scales.check_split_sums(call, given)
    elif given.list_type == SPARSE:
        raise kernel_refused("groupListType is 2, which takes only operands of DT_INT8")
    if _has_own_depths(given):
        longest, count = max(each.shape[1] for each in given.weight), len(given.out)
        if longest > _LONGEST_ROW or 1 < count < len(given.weight) or (len(given.weight) == 1 and count > MOST_MEMBERS):
            raise kernel_refused(f"groupType 2 needs an out for each weight, and at most {_LONGEST_ROW} columns")


def _check_kernel_dtypes(call: Composer, given: Arguments) -> None:
    """Those that the host does not check, or whose check it ignores."""
    dtype = given.x[0].dtype
    wanted = [(given.x, dtype.name), (given.weight, given.weight[0].dtype.name)]
    if dtype in FLOATS:
        biases = f"FLOAT {dtype.name}" if call.chip.is_950 else "FLOAT" if dtype is DType.BF16 else dtype.name
        wanted += [(given.out, dtype.name), (given.bias, biases)]
    for listed, takes in wanted:
        for each in (each for each in listed if each.dtype not in dtypes(takes)):
            raise kernel_refused(f"{each.name} is {log_name(each.dtype)}, but the kernel for this x takes {takes}")


def _check_results(given: Arguments) -> None:
    x, weight, out = given.x, given.weight, given.out
    if not _has_own_depths(given):
        shapes = result_shapes(x, weight, given.group_type, given.groups)
    elif len(out) == 1:
        shapes = [(len(weight), x[0].shape[0], weight[0].shape[1])]
    else:
        shapes = [(x[0].shape[0], each.shape[1]) for each in weight] + [()] * len(out)
    for each, shape in zip(out, shapes, strict=False):
        checks.require_result_shape(each, shape)
