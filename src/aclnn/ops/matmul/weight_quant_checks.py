"""What a card checks of a call of aclnnWeightQuantBatchMatmul. A failure to tile is 161002 here too."""

from typing import NamedTuple

from aclnn.level0.layouts import needs_no_copy
from aclnn.level0.steps import KernelRefusal
from aclnn.ops import AclnnError, Composer, Operand, Status, checks, invalid
from aclnn.ops.matmul.layouts import is_blocked, is_transposed, swapped
from aclnn.ops.matmul.multiplying import product_shape, refuse_fractal_nz
from aclnn.ops.terms import ByChip, Chip, DType, Family, Format, describe_view, dtypes, log_name

_VALUES = ByChip("", on_310p="FLOAT16", from_a2="FLOAT16 BF16")
_WEIGHTS = ByChip("", on_310p="INT8", from_a2="INT8 INT4 INT32")
_BIASES = ByChip("", on_310p="FLOAT16", from_a2="FLOAT16 FLOAT", on_950="BF16")
_BIASES_OF_BF16 = ByChip("FLOAT", on_950="BF16")
_INTEGER_SCALES = ByChip("", from_a2="UINT64 INT64", not_on_950="UINT64 INT64")
_FP4, _FP8 = dtypes("FLOAT4_E2M1 FLOAT"), dtypes("FLOAT8_E4M3FN HIFLOAT8")
_AS_BYTES = DType.FLOAT, DType.UINT8  # a packed weight, and its powers of two
TAKES = {"x antiquantScale antiquantOffsetOptional y": _VALUES, "weight": _WEIGHTS, "biasOptional": _BIASES}

_LONGEST_ON_A2 = 65535
_LARGEST_X_ON_310P = 512_000_000


class Arguments(NamedTuple):
    x: Operand
    weight: Operand
    scale: Operand
    offset: Operand | None
    quant_scale: Operand | None
    quant_offset: Operand | None
    bias: Operand | None
    group: int
    y: Operand

    @property
    def factors(self) -> list[Operand]:
        return [self.scale, *([self.offset] if self.offset else [])]


def require_operator(chip: Chip, *arguments: object) -> None:
    if not _VALUES[chip]:
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"{chip.name} does not have this operator")


def require_950(chip: Chip, *arguments: object) -> None:
    if not chip.is_950:
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"{chip.name} does not have this operator")


def check_entry(call: Composer, given: Arguments, *formats_on_950: Format) -> None:
    chip = call.chip
    if (unwanted := given.quant_scale or given.quant_offset) and not chip.is_a2_or_a3:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"{unwanted.name} is given, but {chip.name} needs a null")
    if chip.is_950:
        checks.require_format(given.weight, *formats_on_950)


def check(call: Composer, given: Arguments) -> Operand:
    """Gives the weight as it is multiplied: unpacked, with the summed axis before the last."""
    chip, weight, scale = call.chip, unpacked(given.weight), given.scale
    _check_layouts(chip, given)
    _check_dtypes(call, given)
    for matrix in (given.x, weight, given.y):
        checks.require_rank(matrix, *range(2, 7 if chip.is_before_a2 and weight.dtype is DType.INT8 else 3))
    for factor in given.factors:
        checks.require_rank(factor, 1, 2)
        checks.require_shape(factor, scale.shape)
    if chip.family is Family.ASCEND310P and is_blocked(weight):
        weight, scale = turned(weight), turned(scale)
    _check_shapes(chip, given._replace(weight=weight, scale=scale))
    if weight.dtype in _FP8 and scale.size < weight.shape[-1]:
        raise invalid(f"weight is {log_name(weight.dtype)}, so antiquantScale must have a value for each column")
    if scale.dtype in (DType.FLOAT8_E8M0, DType.UINT8) and given.group != 32:
        raise invalid(f"antiquantGroupSize is {given.group}, but must be 32 for scales that are powers of two")
    given = given._replace(weight=weight)
    if is_blocked(weight) and chip.is_950:
        _check_blocks_on_950(given)
    elif is_blocked(weight) and chip.is_a2_or_a3 and (reason := _against_blocks(given)):
        raise invalid(reason) if weight.dtype is DType.INT4 else _tiling_failed(reason)
    if reason := _against_kernels(given):
        raise _tiling_failed(reason)
    return weight


def unpacked(weight: Operand) -> Operand:
    """To describe it only: an INT32 weight as the INT4 one that it holds, and a FLOAT one as FLOAT4."""
    if weight.dtype not in (DType.INT32, DType.FLOAT) or weight.rank != 2:
        return weight
    is_turned = is_transposed(weight.spec)
    rows, columns = swapped(weight.shape) if is_turned else weight.shape
    dtype, offset = DType.INT4 if weight.dtype is DType.INT32 else DType.FLOAT4_E2M1, 8 * weight.spec.offset
    spec = weight.spec._replace(dtype=dtype, shape=(rows, 8 * columns), strides=(8 * columns, 1), offset=offset)
    return turned(weight.described_as(spec)) if is_turned else weight.described_as(spec)


def turned(x: Operand) -> Operand:
    """To describe it only: the transpose."""
    if x.rank < 2:
        return x
    return x.described_as(x.spec._replace(shape=swapped(x.shape), strides=swapped(x.spec.strides)))


def _check_layouts(chip: Chip, given: Arguments) -> None:
    x, weight, factors = given.x, given.weight, given.factors
    quantising = list(filter(None, (given.quant_scale, given.quant_offset)))
    dense = [given.y, *quantising, *([given.bias] if given.bias else [])]
    refuse_fractal_nz(x, *([given.bias] if given.bias else []))
    for each in [*factors, *quantising]:
        checks.require_format(each, Format.ND)
    for each in (x, weight):
        if not (needs_no_copy(each.spec) or is_transposed(each.spec)):
            raise invalid(f"{each.name} is {describe_view(each.spec)}, but must be contiguous or transposed")
    follows_weight = is_transposed(weight.spec) and not (chip.is_before_a2 and is_blocked(weight))
    for each in [*dense, *([x] if chip.is_950 else []), *([] if follows_weight else factors)]:
        if not (each.spec.is_contiguous if each is x else needs_no_copy(each.spec)):
            raise invalid(f"{each.name} is {describe_view(each.spec)}, but must be contiguous")
    for each in factors if follows_weight and chip.is_950 else []:
        if each.rank == 2 and each.size > 1 and not is_transposed(each.spec):
            raise invalid(f"weight is transposed, and so must {each.name} be")


def _check_dtypes(call: Composer, given: Arguments) -> None:
    x, weight, scale, offset, quant_scale, quant_offset, bias, group, y = given
    checks.require_supported(call, _VALUES, x)
    if not (call.chip.is_950 and weight.dtype in _FP4 | _FP8):
        checks.require_supported(call, _WEIGHTS, weight)
    elif offset or bool(group) != (weight.dtype in _FP4):
        raise invalid(f"weight is {log_name(weight.dtype)}, which takes no offset, and groups only if of 4 bits")
    checks.require_same_dtype(y, *(("a quantised result", DType.INT8) if quant_scale else (x.name, x.dtype)))
    if quant_scale:
        checks.require_supported(call, _INTEGER_SCALES, quant_scale)
    elif quant_offset:
        raise invalid("quantOffsetOptional is given, but quantScaleOptional is null")
    if scale.dtype in _INTEGER_SCALES[call.chip]:
        for each, dtype in ((x, DType.FLOAT16), (weight, DType.INT8), (offset, DType.INT32), (y, DType.FLOAT16)):
            if each and each.dtype is not dtype:
                raise invalid(f"{each.name} is {log_name(each.dtype)}, but integer scales need {log_name(dtype)}")
    elif not ((weight.dtype in _FP4 and scale.dtype is DType.FLOAT8_E8M0) or (weight.dtype, scale.dtype) == _AS_BYTES):
        checks.require_one_dtype(call, _VALUES, x, *given.factors)
    if bias and (x.dtype is DType.FLOAT16 or weight.dtype in _FP4 | _FP8):
        checks.require_same_dtype(bias, x.name, x.dtype)
    elif bias:
        needs_float = is_blocked(weight) and weight.dtype is DType.INT8
        checks.require_supported(call, ByChip("FLOAT") if needs_float else _BIASES_OF_BF16, bias)


def _check_shapes(chip: Chip, given: Arguments) -> None:
    x, weight, scale, _, quant_scale, quant_offset, bias, group, y = given
    shape = product_shape(x, weight)
    (rows, depth), columns = x.shape[-2:], shape[-1]
    if x.is_empty or weight.is_empty:
        raise invalid(f"x has shape {list(x.shape)} and weight {list(weight.shape)}, but neither may be empty")
    longest = max(depth, columns, rows if is_transposed(x.spec) else 0)
    if longest > _LONGEST_ON_A2 and (
        chip.is_a2_or_a3 or (chip.is_950 and is_blocked(weight) and weight.dtype.bits == 8)
    ):
        raise invalid(f"x or weight has an axis of {longest}; {chip.name} takes at most {_LONGEST_ON_A2}")
    if group and chip.is_before_a2 and rows * depth > _LARGEST_X_ON_310P:
        raise invalid(f"x has shape {list(x.shape)}; with groups, {chip.name} takes {_LARGEST_X_ON_310P} elements")
    if weight.dtype is DType.INT4 and (depth if is_transposed(weight.spec) else columns) % 2:
        raise invalid(f"weight has shape {list(weight.shape)}, but its INT4 lines in memory must be of even length")
    checks.require_shape(y, shape)
    if group and (group % 32 or not 0 < group < depth):
        raise invalid(f"antiquantGroupSize is {group}, but must be 0, or a multiple of 32 below x's {depth} columns")
    if group:
        checks.require_shape(scale, (-(-depth // group), columns))
    for each, others in ((None if group else scale, [(1,), (1, 1)]), (quant_scale, [(0,), (1,)]), (bias, [(0,)])):
        has_batch = each is bias and chip.is_before_a2 and bias and 2 < bias.rank <= 6
        if each and each.shape not in (*others, (1, columns)) and not has_batch:
            checks.require_shape(each, (columns,))
    if quant_scale and quant_offset:
        checks.require_shape(quant_offset, quant_scale.shape)


def _tiling_failed(reason: str) -> AclnnError:
    return KernelRefusal(Status.ACLNN_ERR_PARAM_INVALID, reason)


def _check_blocks_on_950(given: Arguments) -> None:
    weight, is_single = given.weight, given.scale.size == 1
    if weight.dtype in _FP8:
        raise invalid(f"weight is {log_name(weight.dtype)}, which does not go with FRACTAL_NZ")
    if is_single or (given.group if weight.dtype is DType.INT8 else is_transposed(weight.spec)):
        reason = "in FRACTAL_NZ, a DT_INT8 weight needs a scale for each column, and a 4-bit one to be untransposed"
        raise _tiling_failed(reason) if weight.dtype is DType.FLOAT4_E2M1 else invalid(reason)


def _against_kernels(given: Arguments) -> str | None:
    x, weight, scale, group = given.x, given.weight, given.scale, given.group
    if weight.dtype is DType.FLOAT4_E2M1 and group not in (32, 64, 128, 256):
        return f"antiquantGroupSize is {group}, but for DT_FLOAT4_E2M1 must be 32, 64, 128 or 256"
    if scale.dtype.bits < 64:
        return None
    if x.shape[0] > 96 or weight.shape[0] % 64 or weight.shape[1] % 64 or scale.size == 1 or group:
        return "a 64-bit antiquantScale goes by column, with at most 96 rows in x and a weight of multiples of 64"
    if is_transposed(x.spec) or not is_transposed(weight.spec) or is_blocked(weight):
        return "with a 64-bit antiquantScale, weight must be plain and transposed, and x must not be transposed"
    return None


def _against_blocks(given: Arguments) -> str | None:
    """Why A2 and A3 refuse a blocked weight. For INT8 it is their tiling that does."""
    weight, group, (depth, columns) = given.weight, given.group, given.weight.shape
    if given.quant_scale or given.scale.size == 1:
        return "weight is FRACTAL_NZ, which takes neither quantScaleOptional nor a single antiquantScale"
    if not group:
        if weight.dtype is DType.INT4 and not is_transposed(weight.spec):
            return "weight holds INT4 in FRACTAL_NZ, so must be transposed unless it has groups"
    elif is_transposed(given.x.spec) or is_transposed(weight.spec):
        return "weight is FRACTAL_NZ with groups, so neither it nor x may be transposed"
    elif group not in (64, 128) or depth % group:
        return f"antiquantGroupSize is {group}, but in FRACTAL_NZ must be 64 or 128, and divide {depth} rows"
    elif weight.dtype is DType.INT4 and columns % 64:
        return f"weight has {columns} columns, but with groups INT4 in FRACTAL_NZ needs a multiple of 64"
    return None
