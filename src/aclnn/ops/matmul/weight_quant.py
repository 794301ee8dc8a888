"""aclnnWeightQuantBatchMatmulV2."""

from aclnn.core.chips import ByChip, Family
from aclnn.core.dtypes import DType, log_name
from aclnn.core.spec import Format, describe_view
from aclnn.core.status import AclnnError, Status, invalid, unsupported
from aclnn.ir.array import Array
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import attribute, operator, optional, output, tensor
from aclnn.ops.matmul import layouts
from aclnn.ops.matmul.layouts import is_blocked, is_transposed, swapped, without_copy
from aclnn.ops.matmul.products import product_shape

_VALUES = ByChip("", on_310p="FLOAT16", from_a2="FLOAT16 BF16")
_WEIGHTS = ByChip("", on_310p="INT8", from_a2="INT8 INT4 INT32")
_BIASES = ByChip("", on_310p="FLOAT16", from_a2="FLOAT16 FLOAT", on_950="BF16")
_OTHER_WEIGHTS = ByChip("", on_950="FLOAT8_E4M3FN HIFLOAT8 FLOAT4_E2M1 FLOAT")
_OTHER_SCALES = ByChip("", from_a2="UINT64 INT64", not_on_950="UINT64 INT64")

_LONGEST_ON_A2 = 65535
_LARGEST_X_ON_310P = 512_000_000


def _results(x: Operand, weight: Operand, *_: object) -> Results:
    # On the 310P, the shape of a blocked weight has the summed axis last.
    is_turned = is_blocked(weight) and weight.shape[-2] != x.shape[-1]
    return [(x.dtype, product_shape(x, _turned(weight) if is_turned else _unpacked_shape(weight)))]


@operator(
    "WeightQuantBatchMatmulV2",
    tensor("x", _VALUES),
    tensor("weight", _WEIGHTS),
    tensor("antiquantScale", _VALUES),
    optional(tensor("antiquantOffsetOptional", _VALUES)),
    optional(tensor("quantScaleOptional")),
    optional(tensor("quantOffsetOptional")),
    optional(tensor("biasOptional", _BIASES)),
    attribute("int antiquantGroupSize"),
    output("y", _VALUES, const=True),
    header="aclnn_weight_quant_batch_matmul_v2.h",
    library="nn",
    results=_results,
)
def weight_quant_batch_matmul(
    call: Composer,
    x: Operand,
    weight: Operand,
    scale: Operand,
    offset: Operand | None,
    quant_scale: Operand | None,
    quant_offset: Operand | None,
    bias: Operand | None,
    group: int,
    y: Operand,
) -> None:
    """`x @ ((weight + antiquantOffset) * antiquantScale) + bias`, for a weight of integers.

    There is one scale for all, one for each column, or one for each `antiquantGroupSize` rows of a column. An INT32
    weight holds eight INT4 values to an element. Tensors must be contiguous, or for `x`, the weight and its scales,
    transposed. Dequantised weights are kept in FLOAT. Not implemented: quantising the result, integer scales, weights
    of 4-bit and 8-bit floats, a bias with a batch, and FRACTAL_NZ but for INT8 without groups.
    """
    _require_implemented(call, weight, scale, quant_scale, quant_offset, group)
    factors = [scale, *([offset] if offset else [])]
    _require_layouts(call, x, weight, factors, [y, *([bias] if bias else [])])
    _require_dtypes(call, x, weight, factors, bias, y)
    on_310p = call.chip.family is Family.ASCEND310P
    for matrix in (x, weight, y):
        checks.require_rank(matrix, *range(2, 7 if on_310p else 3))
    for factor in factors:
        checks.require_rank(factor, 1, 2)
        checks.require_shape(factor, scale.shape)
    packed, weight = weight, _unpacked_shape(weight)
    if on_310p and is_blocked(weight):
        weight, scale = _turned(weight), _turned(scale)
    _require_shapes(call, x, weight, scale, bias, group, y)

    left, depth = call.read(without_copy(x)), x.shape[-1]
    rows_of_factors = (-(-depth // group), weight.shape[-1]) if group else (1, scale.size)
    scales, *offsets = (call.read(without_copy(factor)).reshape(rows_of_factors) for factor in factors)
    if is_blocked(weight):
        product = layouts.times_strips(left, call.read(layouts.strips_of(call, weight)).to(DType.FLOAT), weight.spec)
        product = (product + left.sum(-1) * offsets[0] if offsets else product) * scales
    else:
        product = _dequantised_product(left, _integers(call, packed, weight), scales, offsets, group or depth)
    call.write(y, product + call.read(bias) if bias and bias.size else product)


def _dequantised_product(left: Array, integers: Array, scales: Array, offsets: list[Array], group: int) -> Array:
    products = []
    for first, count, size in layouts.runs_of_groups(left.shape[-1], group):
        span = first * group, first * group + count * size
        right = integers.sliced(-2, *span).split(-2, (count, size)).to(DType.FLOAT)
        scale, *offset = (factor.sliced(0, first, first + count).unsqueezed(1) for factor in (scales, *offsets))
        products.append(layouts.times_groups(left.sliced(-1, *span), sum(offset, right) * scale))
    return sum(products[1:], products[0])


def _integers(call: Composer, packed: Operand, weight: Operand) -> Array:
    if packed.dtype is not DType.INT32:
        return call.view(without_copy(weight))
    if is_transposed(packed.spec):
        return call.view(call.reinterpret(packed, DType.INT4, swapped(weight.shape))).moved(-1, -2)
    return call.view(call.reinterpret(packed, DType.INT4, weight.shape))


def _unpacked_shape(weight: Operand) -> Operand:
    """For its shape alone, an INT32 weight as the INT4 one that it holds."""
    if weight.dtype is not DType.INT32 or weight.rank != 2:
        return weight
    rows, columns = weight.shape
    shape = (8 * rows, columns) if is_transposed(weight.spec) else (rows, 8 * columns)
    return weight.described_as(weight.spec._replace(shape=shape).densified())


def _turned(x: Operand) -> Operand:
    """For its shape and strides alone, the transpose."""
    if x.rank < 2:
        return x
    return x.described_as(x.spec._replace(shape=swapped(x.shape), strides=swapped(x.spec.strides)))


def _require_implemented(
    call: Composer,
    weight: Operand,
    scale: Operand,
    quant_scale: Operand | None,
    quant_offset: Operand | None,
    group: int,
) -> None:
    chip = call.chip
    if chip.family is Family.ASCEND910:
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"{chip.name} does not have this operator")
    if (given := quant_scale or quant_offset) and (chip.is_950 or chip.is_before_a2):
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"{given.name} is given, but {chip.name} needs it to be null")
    if chip.is_950 and weight.spec.format is not Format.ND:
        raise invalid(f"weight has format {weight.spec.format.name}, but {chip.name} takes only ND")
    if quant_scale:
        raise unsupported("quantScaleOptional")
    if quant_offset:
        raise invalid("quantOffsetOptional is given, but quantScaleOptional is null")
    for operand, others in ((weight, _OTHER_WEIGHTS), (scale, _OTHER_SCALES)):
        if operand.dtype in others[chip]:
            raise unsupported(f"{operand.name} of {log_name(operand.dtype)}")
    if is_blocked(weight) and (group or weight.dtype in (DType.INT4, DType.INT32)):
        raise unsupported("a FRACTAL_NZ weight of 4 bits or with groups")


def _require_layouts(call: Composer, x: Operand, weight: Operand, factors: list[Operand], dense: list[Operand]) -> None:
    checks.require_plain_format(x, *factors, *dense, *([] if is_blocked(weight) else [weight]))
    for each in (x, weight, *factors):
        if not (each.spec.is_contiguous or is_transposed(each.spec)):
            raise invalid(f"{each.name} is {describe_view(each.spec)}, but must be contiguous or transposed")
    for each in [*dense, *([x] if call.chip.is_950 else []), *([] if is_transposed(weight.spec) else factors)]:
        if not each.spec.is_contiguous:
            raise invalid(f"{each.name} is {describe_view(each.spec)}, but must be contiguous")
    for each in factors:
        checks.require_format(each, Format.ND)
        if is_transposed(weight.spec) and each.rank == 2 and each.size > 1 and not is_transposed(each.spec):
            reason = f"weight is transposed, and so must {each.name} be"
            if call.chip.is_950:
                raise invalid(reason)
            if 1 not in each.shape:
                call.warnings.append(f"{reason}: a card would read it as if it were")


def _require_dtypes(
    call: Composer, x: Operand, weight: Operand, factors: list[Operand], bias: Operand | None, y: Operand
) -> None:
    checks.require_supported(call, _VALUES, x)
    checks.require_supported(call, _WEIGHTS, weight)
    for other in (y, *factors):
        checks.require_same_dtype(other, x.name, x.dtype)
    if bias and x.dtype is DType.FLOAT16:
        checks.require_same_dtype(bias, x.name, x.dtype)
    elif bias:
        checks.require_supported(call, ByChip("FLOAT", on_950="BF16"), bias)


def _require_shapes(
    call: Composer, x: Operand, weight: Operand, scale: Operand, bias: Operand | None, group: int, y: Operand
) -> None:
    chip, shape = call.chip, product_shape(x, weight)
    (rows, depth), columns = x.shape[-2:], shape[-1]
    if x.is_empty or weight.is_empty:
        raise invalid(
            f"x has shape {list(x.shape)} and weight has shape {list(weight.shape)}, but neither may be empty"
        )
    longest = max(depth, columns, rows if is_transposed(x.spec) else 0)
    if longest > _LONGEST_ON_A2 and not (chip.is_950 or chip.is_before_a2):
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
    elif scale.shape not in ((1,), (1, 1), (1, columns)):
        checks.require_shape(scale, (columns,))
    if bias and bias.rank > 2 and chip.is_before_a2:
        raise unsupported("a bias with a batch")
    if bias and bias.shape not in ((0,), (1, columns)):
        checks.require_shape(bias, (columns,))
